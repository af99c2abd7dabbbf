"""A TCP proxy between an agent and an MQTT broker, which throttles, stalls or cuts the link."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import IO

PUBLISH = 3


def _packets(stream: IO[bytes]) -> Iterator[bytes]:
    while head := stream.read(1):
        size = 0
        for shift in range(0, 28, 7):
            head += stream.read(1)
            size |= (head[-1] & 127) << shift
            if head[-1] < 128:
                break
        yield head + stream.read(size)


class Proxy:
    """Listens beside `upstream`, which is HOST:PORT. Its attributes may change at any time."""

    def __init__(self, upstream: str) -> None:
        host, port = upstream.rsplit(":", 1)
        self._upstream = (host, int(port))
        self._listener = socket.create_server((host, 0))
        self.address = f"{host}:{self._listener.getsockname()[1]}"
        self.messages_per_second: float | None = None  # towards the agent
        self.answers_overtake = False  # as at a broker that paces messages but nothing else
        self.drops: Callable[[bytes], bool] = lambda packet: False  # in either direction
        self.rewrites: Callable[[bytes], bytes] = lambda packet: packet
        self.connections = 0
        self.delivered = 0  # messages that have gone to the agent
        self._flowing = threading.Event()
        self._flowing.set()
        self._links: list[socket.socket] = []
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        """Nothing passes meanwhile, and nothing is lost."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def cut(self) -> None:
        """Ends the present connections, with whatever is on its way."""
        links, self._links = self._links, []
        for link in links:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
            link.close()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self) -> None:
        while True:
            try:
                agent, _ = self._listener.accept()
            except OSError:
                return
            try:
                broker = socket.create_connection(self._upstream)
            except OSError:
                agent.close()
                continue
            for link in (agent, broker):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.connections += 1
            self._links += [agent, broker]
            for ends in ((agent, broker, False), (broker, agent, True)):
                threading.Thread(target=self._read, args=ends, daemon=True).start()

    def _read(self, source: socket.socket, sink: socket.socket, is_down: bool) -> None:
        waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._write, args=(waiting, sink, is_down), daemon=True).start()
        with contextlib.suppress(OSError), source.makefile("rb") as stream:
            for packet in _packets(stream):
                packet = self.rewrites(packet)
                if self.drops(packet):
                    continue
                if is_down and self.answers_overtake and packet[0] >> 4 != PUBLISH:
                    sink.sendall(packet)
                else:
                    waiting.put(packet)
        waiting.put(b"")

    def _write(
        self, waiting: "queue.SimpleQueue[bytes]", sink: socket.socket, is_down: bool
    ) -> None:
        with contextlib.suppress(OSError):
            while packet := waiting.get():
                is_message = is_down and packet[0] >> 4 == PUBLISH
                if is_message and (rate := self.messages_per_second):
                    time.sleep(1 / rate)
                self._flowing.wait()
                sink.sendall(packet)
                self.delivered += is_message
            sink.shutdown(socket.SHUT_RDWR)
