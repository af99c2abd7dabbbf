"""Frames that no release sends, put between two real agents by a relay."""

import contextlib
import math
import socket
import socketserver
import struct
import threading

import pytest

from support.fleet import http, own_host, wait_until

MODEL = {"inputs": [{"name": "x"}], "targets": [{"name": "y"}], "features": {"count": 64}}
HEAD = struct.Struct("<4sI")
GOSSIP_PORT = 7404


def raise_version(frame):
    return frame[:4] + bytes([frame[4] + 1]) + frame[5:]


def plant_nan(frame):
    """Only a frame that ends in a summary is this long."""
    return frame[:-8] + struct.pack("<d", math.nan) if len(frame) > 2000 else frame


def read_frame(stream):
    head = stream.read(HEAD.size)
    return head, stream.read(HEAD.unpack(head)[1])


@contextlib.contextmanager
def relay(front, back, tamper):
    """Passes requests on, and alters the replies."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError, struct.error), socket.create_connection(back) as far:
                replies = far.makefile("rb")
                while True:
                    far.sendall(b"".join(read_frame(self.rfile)))
                    head, frame = read_frame(replies)
                    self.wfile.write(head + tamper(frame))

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True

    with Server(front, Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("tamper", "reason"), [(raise_version, "wire version is 2"), (plant_nan, "finite")]
)
def test_a_bad_frame_is_refused_by_name_and_changes_nothing(fleets, tamper, reason):
    fleet = fleets({"model": MODEL}, 2)
    hidden = own_host()
    fleet.document["agents"][1]["listen"] = hidden
    fleet.document["agents"][1]["http"] = f"{hidden}:7405"
    fleet.save()
    fleet.start("a1")
    assert http(fleet.url("a1", "/v1/rows"), b"x,y\n1,2\n2,3\n3,5\n")[0] == 200
    with relay((fleet.host, GOSSIP_PORT), (hidden, GOSSIP_PORT), tamper):
        fleet.start("a0")
        wait_until(lambda: reason in fleet.get("a0", "/v1/status")["peers"][0].get("reason", ""))
        status = fleet.get("a0", "/v1/status")
        assert status["peers"][0]["state"] == "refused"
        assert status["model_rows"] == 0
