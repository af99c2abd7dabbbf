"""Hosts in network namespaces of their own, joined by a router that is slow, lossy or a NAT.

Each host has one TUN interface, and the router moves its IP packets, so the kernel's real TCP meets
the faults. Nothing leaves these namespaces. It takes root.
"""

import ctypes
import fcntl
import heapq
import itertools
import os
import random
import select
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
CLONE_NEWNET = 0x40000000
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000
SYN, ACK = 0x02, 0x10


@dataclass
class Uplink:
    """A host's link to the router, alike in both directions."""

    bits_per_second: float = float("inf")
    delay_s: float = 0
    loss: float = 0
    queue_s: float = 10  # a packet that would wait longer is dropped
    is_nat: bool = False  # no connection can be opened towards the host


class Host:
    """A thread in the namespace does all that is to happen there, starting processes too."""

    def __init__(self, address: str, uplink: Uplink) -> None:
        self.address = address
        self.uplink = uplink
        self.busy_until = {"up": 0.0, "down": 0.0}
        self.thread = ThreadPoolExecutor(1)
        self.tun = self.call(self._enter)

    def _enter(self) -> int:
        assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0, "cannot make a network namespace"
        tun = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH", b"wan", IFF_TUN | IFF_NO_PI))
        setup = (
            "link set lo up\nlink set wan addrgenmode none\nlink set wan up txqueuelen 10000\n"
            f"address add {self.address}/24 dev wan\n"
        )
        subprocess.run(["ip", "-batch", "-"], input=setup, text=True, check=True)
        return tun

    def call(self, work: Callable[..., T], *arguments: object) -> T:
        return self.thread.submit(work, *arguments).result()

    def counters(self) -> tuple[int, int]:
        """The bytes that its interface has sent and received."""
        table = self.call(Path("/proc/thread-self/net/dev").read_text)
        fields = table.split("wan:")[1].split()
        return int(fields[8]), int(fields[0])

    def retransmissions(self) -> int:
        """Of TCP segments. A busy machine causes some, by holding up the router."""
        lines = self.call(Path("/proc/thread-self/net/snmp").read_text).splitlines()
        names, values = (line.split() for line in lines if line.startswith("Tcp:"))
        return int(values[names.index("RetransSegs")])


class Network:
    def __init__(self) -> None:
        self.hosts: dict[bytes, Host] = {}
        self._random = random.Random(1)
        self._flying: list[tuple[float, int, Host, bool, bytes]] = []
        self._order = itertools.count()
        self._is_open = True
        self._router = threading.Thread(target=self._route)
        self._router.start()

    def add(self, uplink: Uplink | None = None) -> Host:
        host = Host(f"10.99.0.{len(self.hosts) + 1}", uplink or Uplink())
        self.hosts = self.hosts | {socket.inet_aton(host.address): host}
        return host

    def close(self) -> None:
        self._is_open = False
        self._router.join()
        for host in self.hosts.values():
            host.thread.shutdown()
            os.close(host.tun)

    def _cross(self, host: Host, direction: str, packet: bytes) -> None:
        link, now = host.uplink, time.monotonic()
        start = max(now, host.busy_until[direction])
        if start - now > link.queue_s:
            return
        end = host.busy_until[direction] = start + 8 * len(packet) / link.bits_per_second
        if self._random.random() >= link.loss:
            flight = (end + link.delay_s, next(self._order), host, direction == "down", packet)
            heapq.heappush(self._flying, flight)

    def _forward(self, packet: bytes) -> None:
        receiver = self.hosts.get(packet[16:20]) if packet[0] == 0x45 else None
        opens = packet[9] == socket.IPPROTO_TCP and packet[33] & (SYN | ACK) == SYN
        if receiver and not (opens and receiver.uplink.is_nat):
            self._cross(receiver, "down", packet)

    def _route(self) -> None:
        while self._is_open:
            senders = {host.tun: host for host in self.hosts.values()}
            pause = self._flying[0][0] - time.monotonic() if self._flying else 1
            for tun in select.select(senders, [], [], min(max(pause, 0), 0.1))[0]:
                self._cross(senders[tun], "up", os.read(tun, 65536))
            while self._flying and self._flying[0][0] <= time.monotonic():
                _, _, host, has_arrived, packet = heapq.heappop(self._flying)
                if has_arrived:
                    os.write(host.tun, packet)
                else:
                    self._forward(packet)
