"""An agent at a real mosquitto: each message counts once, whatever the filters and ids."""

import contextlib
import json
import select
import shutil
import socket
import socketserver
import threading
import time
from pathlib import Path

import pytest

from support.broker import PORT, mqtt_status
from support.fleet import wait_until

ROW = json.dumps({"x": 1, "y": 2})


def count_after(fleet, broker, topics, last_topic, qos=1):
    """The agent's rows once it has read a row on each topic, and then a malformed one."""
    before = mqtt_status(fleet)["rejected"]
    broker.publish([*((topic, ROW) for topic in topics), (last_topic, '{"x": "end"}')], qos=qos)
    wait_until(lambda: mqtt_status(fleet)["rejected"] > before)
    return fleet.get("a0", "/v1/status")["rows"]


def restart(fleet, **keys):
    fleet.document["agents"][0]["mqtt"] |= keys
    fleet.save()
    fleet.start("a0")
    wait_until(lambda: mqtt_status(fleet)["state"] == "subscribed")


@pytest.mark.parametrize(
    ("topics", "version", "rows"),
    [
        (["p/#", "p/+/pump"], "5", 4),
        (["p/+/pump", "p/#", "p/#"], "3.1.1", 4),
        (["p/+/pump", "p/north/+"], "5", 3),
        (["$share/g/p/+/pump", "p/north/#"], "5", 3),
    ],
)
def test_overlapping_filters_count_a_row_once(subscribed, topics, version, rows):
    fleet, broker = subscribed("allow_duplicate_messages true", topics=topics, version=version)
    sent = ["p/north/pump", "p/south/pump", "p/north/fan", "p", "q/north/pump"]
    assert count_after(fleet, broker, sent, "p/north/end") == rows
    assert mqtt_status(fleet)["version"] == version


@pytest.mark.parametrize("remembers", [True, False])
def test_topics_taken_out_are_not_learned(subscribed, remembers):
    fleet, broker = subscribed(topics=["old/#", "p/north/+"], client_id="fixed")
    fleet.stop()
    broker.publish([("old/a", ROW), ("p/north/pump", ROW)])
    if not remembers:
        Path("fleet.state/agent-a0/mqtt.json").unlink()
    restart(fleet, topics=["p/north/+", "p/+/pump"][:: -1 if remembers else 1])
    assert count_after(fleet, broker, ["old/a", "p/north/pump"], "p/north/end") == 2
    assert mqtt_status(fleet)["ignored"] == (2 if remembers else 3)


def test_the_default_id_and_its_queue_outlast_a_change_of_topics(subscribed):
    fleet, broker = subscribed(topics=["p/a", "old"])
    fleet.stop()
    broker.publish([("p/a", ROW)])
    restart(fleet, topics=["p/#"])
    assert count_after(fleet, broker, ["p/a", "old"], "p/end") == 2


@pytest.mark.parametrize("is_clone", [False, True])
def test_two_hosts_with_default_ids_each_get_every_message(subscribed, fleets, is_clone):
    first, broker = subscribed()
    second = fleets(first.document, path="second.json")
    if is_clone:
        Path("second.state/agent-a0").mkdir(parents=True)
        shutil.copy("fleet.state/agent-a0/mqtt.json", "second.state/agent-a0")
    second.start("a0")

    def settled():
        one, other = mqtt_status(first), mqtt_status(second)
        is_up = one["state"] == other["state"] == "subscribed"
        return is_up and one["client_id"] != other["client_id"]

    wait_until(settled)
    broker.publish([("p/row", ROW)] * 20)
    wait_until(lambda: mqtt_status(first)["accepted"] == mqtt_status(second)["accepted"] == 20)
    assert (mqtt_status(first)["connections"] > 1) == is_clone


def test_a_shared_fixed_id_is_named(subscribed, fleets):
    first, _ = subscribed(client_id="fixed")
    fleets(first.document, path="second.json").start("a0")
    wait_until(lambda: "this client_id?" in str(first.get("a0", "/v1/status")["warnings"]))


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_bare_values_queued_in_an_outage_join_as_they_would_have(subscribed, version):
    """Each burst sends the target first, and the age allowed is below the time between bursts."""
    max_age = 0.3
    model = {"join": {"max_age_seconds": max_age}}
    fleet, broker = subscribed(model=model, version=version)
    fleet.stop()
    stopped = time.time()
    broker.publish(
        m for x in range(100) for m in [("p/y", 2 * (x * 37 % 11)), ("p/x", x * 37 % 11)]
    )
    wait_until(lambda: time.time() > stopped + max_age)
    restart(fleet)
    wait_until(lambda: fleet.get("a0", "/v1/model")["rows"] == 100)
    assert fleet.get("a0", "/v1/model")["coefficients"][0][1] == pytest.approx(2, abs=1e-3)


def test_retained_values_join_nothing(subscribed):
    fleet, broker = subscribed(model={"join": {"max_age_seconds": 600}})
    fleet.stop()
    broker.publish([("p/x", 99)], retain=True)
    restart(fleet, client_id="new")
    broker.publish([("p/y", 2), ("p/y", 4)])
    wait_until(lambda: mqtt_status(fleet)["skipped"] == 2)
    status = fleet.get("a0", "/v1/status")
    assert status["rows"] == 0
    assert "retained" in str(status["warnings"])


class OnlyVersion311(socketserver.BaseRequestHandler):
    """Like The Things Stack: hangs up on a CONNECT of MQTT 5. Others are passed to mosquitto."""

    def handle(self):
        connect = self.request.recv(4096)
        if b"MQTT\x05" in connect:
            return
        host = self.request.getsockname()[0]
        with socket.create_connection((host, PORT)) as broker, contextlib.suppress(ConnectionError):
            broker.sendall(connect)
            others = {broker: self.request, self.request: broker}
            while data := (source := select.select(list(others), [], [])[0][0]).recv(4096):
                others[source].sendall(data)


def test_a_broker_that_hangs_up_on_mqtt_5_is_tried_with_the_older_version(subscribed):
    fleet, broker = subscribed()
    fleet.stop()
    with socketserver.ThreadingTCPServer((fleet.host, PORT + 1), OnlyVersion311) as front:
        threading.Thread(target=front.serve_forever, args=[0.01]).start()
        try:
            restart(fleet, broker=f"{fleet.host}:{PORT + 1}")
            assert mqtt_status(fleet)["version"] == "3.1.1"
            assert count_after(fleet, broker, ["p/row"], "p/end") == 1
            fleet.stop()
            fleet.document["agents"][0]["mqtt"]["version"] = "5"
            fleet.save()
            fleet.start("a0")
            wait_until(lambda: mqtt_status(fleet)["state"] == "down")
            assert mqtt_status(fleet)["connections"] == 0
        finally:
            fleet.stop()
            front.shutdown()


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_broker_limited_to_qos_0_gets_predictions(subscribed, version):
    fleet, broker = subscribed("max_qos 0", publish="out", discovery=False, version=version)
    broker.publish([("p/ask", '{"x": 1}\n' * 3000)], qos=0)
    wait_until(lambda: broker.log().count("Received PUBLISH from meshfit") == 3000)
    status = mqtt_status(fleet)
    assert (status["published"], status["unpublished"], status["connections"]) == (3000, 0, 1)


@pytest.mark.parametrize(
    ("settings", "version", "cause"),
    [
        ("acl_file acl", "5", "Not authorized"),
        ("max_packet_size 200", "5", "limit of size"),
        ("max_packet_size 200", "3.1.1", "hangs up"),
    ],
)
def test_refused_predictions_are_counted(subscribed, settings, version, cause):
    Path("acl").write_text("topic readwrite p/#\n")
    fleet, broker = subscribed(settings, publish="out/" + "long" * 50, version=version)
    broker.publish([("p/ask", '{"x": 1}\n' * 3)])
    wait_until(lambda: mqtt_status(fleet)["refused"] >= 3)
    assert cause in str(fleet.get("a0", "/v1/status")["warnings"])
    assert mqtt_status(fleet)["published"] == 0
    assert count_after(fleet, broker, ["p/row"], "p/end") == 1


@pytest.mark.parametrize(
    "payload",
    [
        b"\xa2\x61x\x01\x61y\x02",  # CBOR
        b"\x08\x96\x01\x12\x04\n\x02hi",  # Protobuf
        b"\x41\xac\xcc\xcd",  # a float
        b"\x00",
    ],
)
def test_a_binary_payload_is_called_so(subscribed, payload):
    fleet, broker = subscribed()
    broker.publish([("p/raw", payload), ("p/row", b'{"x": 1, "y": 2, "unit": "\xb0C"}')])
    wait_until(lambda: mqtt_status(fleet)["accepted"] == 1)
    assert mqtt_status(fleet)["last_error"].startswith("p/raw: the payload is binary")
