"""An agent among many idle clients, and behind a burst of MQTT messages.

These check the limits in docs/api.md and docs/mqtt.md.
"""

import contextlib
import json
import resource
import socket
import statistics
import subprocess
import time
from pathlib import Path

import pytest

from support.fleet import meshfit, wait_until

CONNECTIONS = 1000
MESSAGES = 50_000
MODEL = {
    "inputs": [{"name": "x"}],
    "targets": [{"name": "y"}],
    "features": {"kind": "fourier", "count": 256, "seed": 1, "lengthscale": 1},
}


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)))


@pytest.mark.parametrize("daemon", ["a0", None], ids=["agent", "coordinator"])
def test_idle_and_trickling_connections_do_not_delay_status(fleets, daemon):
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    fleet = fleets({"model": MODEL}, count=1)
    meshfit("keygen", "-c", fleet.path)
    fleet.reload()
    fleet.start()
    request = b"GET /v1/status HTTP/1.1\r\nHost: x\r\nX-Padding: " + b"x" * 100
    delays = []
    with contextlib.ExitStack() as stack:
        addresses = [fleet.address(daemon)] * 2 + [fleet.address("a0", "feed")]
        _, trickling, _ = (
            [stack.enter_context(connect(address)) for _ in range(CONNECTIONS)]
            for address in addresses
        )
        for byte in request[:100]:
            for client in trickling:
                client.send(bytes([byte]))
            start = time.monotonic()
            fleet.get(daemon, "/v1/status")
            delays.append(1000 * (time.monotonic() - start))
    print(f"status: median {statistics.median(delays):.1f} ms, worst {max(delays):.1f} ms")
    assert max(delays) < 100


def test_a_burst_through_a_default_broker_loses_nothing(fleets):
    fleet = fleets({"model": MODEL}, count=1)
    broker_address = f"{fleet.host}:7300"
    fleet.document["agents"][0]["mqtt"] = {"broker": broker_address, "topics": ["rows"]}
    fleet.save()
    Path("broker.conf").write_text(f"listener 7300 {fleet.host}\nallow_anonymous true\n")
    rows = "".join(json.dumps({"x": i / MESSAGES, "y": i % 7}) + "\n" for i in range(MESSAGES))
    with subprocess.Popen(["/usr/sbin/mosquitto", "-c", "broker.conf"]) as broker:
        try:
            fleet.start("a0")
            wait_until(lambda: fleet.get("a0", "/v1/status")["mqtt"]["state"] == "subscribed")
            start = time.monotonic()
            publish = ["mosquitto_pub", "-h", fleet.host, "-p", "7300", "-q", "1", "-t", "rows"]
            subprocess.run([*publish, "-l"], input=rows, text=True, check=True)
            wait_until(lambda: fleet.get("a0", "/v1/status")["rows"] == MESSAGES, timeout=30)
            print(f"{MESSAGES} messages on disk after {time.monotonic() - start:.1f} s")
        finally:
            broker.terminate()
