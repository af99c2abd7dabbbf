"""An agent at a real mosquitto, behind a proxy that throttles, stalls or cuts."""

import itertools
import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from support.broker import PORT, mqtt_status
from support.fleet import ROOT, http, wait_until
from support.proxy import PUBLISH, Proxy

CONNECT, CONNACK = 1, 2
QUESTIONS = "x,n\n" + "".join(f"1,{n}\n" for n in range(300))
PUBLISHING = {"publish": "out", "keep": ["n"], "discovery": False}


@pytest.fixture
def proxied(subscribed):
    """As `subscribed`, and returns the Proxy too."""
    proxies = []

    def start(*args, **keys):
        fleet, broker = subscribed(*args, **keys)
        fleet.stop()
        proxies.append(Proxy(broker.address))
        fleet.document["agents"][0]["mqtt"]["broker"] = proxies[-1].address
        fleet.save()
        restart(fleet)
        return fleet, broker, proxies[-1]

    yield start
    for proxy in proxies:
        proxy.close()


def restart(fleet):
    fleet.start("a0")
    await_connection(fleet, 1)


def await_connection(fleet, count):
    wait_until(lambda: mqtt_status(fleet)["connections"] >= count)


def send_rows(broker, count, qos=1):
    broker.publish((("p/row", json.dumps({"x": i, "y": 2 * i})) for i in range(count)), qos=qos)


def await_rows(fleet, count):
    wait_until(lambda: fleet.get("a0", "/v1/status")["rows"] >= count)
    return fleet.get("a0", "/v1/status")


def numbers(broker, count):
    return [int(json.loads(line)["n"]) for line in broker.read("out", count)]


def test_short_connections_abandon_no_queue(proxied):
    fleet, broker, proxy = proxied()
    client_id = mqtt_status(fleet)["client_id"]
    proxy.drops = lambda packet: packet[0] >> 4 == PUBLISH
    for cuts in range(1, 9):
        send_rows(broker, 25)
        proxy.cut()
        await_connection(fleet, cuts + 1)
    proxy.drops = lambda packet: False
    proxy.cut()
    status = await_rows(fleet, 200)
    assert (status["rows"], status["mqtt"]["gaps"]) == (200, 0)
    assert status["mqtt"]["client_id"] == client_id


@pytest.mark.parametrize(("hang_ups", "has_connected"), [(1, False), (4, True)])
def test_hang_ups_before_the_answer_change_no_version(proxied, hang_ups, has_connected):
    fleet, broker, proxy = proxied()
    fleet.stop()
    if not has_connected:
        path = Path("fleet.state/agent-a0/mqtt.json")
        path.write_text(path.read_text().replace('"5"', '"auto"'))
    send_rows(broker, 10)
    versions = []

    def hang_up(packet):
        if packet[0] >> 4 == CONNECT:
            versions.append(packet[packet.index(b"MQTT") + 4])
            if len(versions) <= hang_ups:
                proxy.cut()
                return True
        return False

    proxy.drops = hang_up
    restart(fleet)
    assert versions == [5] * (hang_ups + 1)
    assert await_rows(fleet, 10)["rows"] == 10


def test_a_session_that_the_broker_has_dropped_is_a_gap(proxied):
    fleet, broker, _ = proxied()
    assert mqtt_status(fleet)["gaps"] == 0
    fleet.stop()
    stopped = time.time()
    broker.stop()
    broker.start()
    send_rows(broker, 10)
    for _ in range(2):
        restart(fleet)
        status = fleet.get("a0", "/v1/status")
        gap = status["mqtt"]["last_gap"]
        assert status["mqtt"]["gaps"] == 1 and gap["from"] < stopped < gap["to"]
        assert "no longer had this agent's session" in str(status["warnings"])
        page = http(fleet.url("a0", "/metrics"))[1].decode()
        ended = re.search(r"^meshfit_mqtt_last_gap_timestamp_seconds (.*)", page, re.M)[1]
        assert float(ended) == pytest.approx(gap["to"], abs=1)
        fleet.stop()


def test_a_shortened_expiry_is_reported(proxied):
    fleet, _, proxy = proxied()
    assert "expire" not in str(fleet.get("a0", "/v1/status")["warnings"])

    def grant_an_hour(packet):
        if packet[0] >> 4 != CONNACK:
            return packet
        properties = packet[5:] + b"\x11" + (3600).to_bytes(4, "big")
        return bytes([packet[0], packet[1] + 5, *packet[2:4], len(properties)]) + properties

    proxy.rewrites = grant_an_hour
    proxy.cut()
    await_connection(fleet, 2)
    status = fleet.get("a0", "/v1/status")
    assert status["mqtt"]["session_expiry_seconds"] == 3600
    assert "expire after 3600 s" in str(status["warnings"])


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_queue_that_overflows_is_a_gap(proxied, version):
    fleet, broker, _ = proxied(version=version)
    fleet.stop()
    send_rows(broker, 1500)
    restart(fleet)
    await_rows(fleet, 1000)
    send_rows(broker, 1)
    status = await_rows(fleet, 1001)
    assert (status["rows"], status["mqtt"]["gaps"]) == (1001, 1)
    assert "dropped 500 messages" in status["mqtt"]["last_gap"]["reason"]


def test_the_shipped_settings_lose_nothing(proxied):
    settings = (ROOT / "conf/mosquitto.conf").read_text() + f"persistence_location {Path.cwd()}/"
    fleet, broker, _ = proxied(settings)
    fleet.stop()
    send_rows(broker, 1500)
    send_rows(broker, 1500, qos=0)
    broker.stop()
    broker.start()
    restart(fleet)
    send_rows(broker, 1)
    status = await_rows(fleet, 3001)
    assert (status["rows"], status["mqtt"]["gaps"]) == (3001, 0)


def test_predictions_pass_a_broker_that_drops_all_beyond_100_a_second(proxied):
    fleet, broker, proxy = proxied(**PUBLISHING)
    broker.collect("out")
    passed, dropped = [], itertools.count()

    def limit(packet):
        if packet[0] >> 4 != PUBLISH:
            return False
        if sum(time.monotonic() - at < 1 for at in passed) >= 100:
            return next(dropped) >= 0
        passed.append(time.monotonic())
        return False

    proxy.drops = limit
    assert http(fleet.url("a0", "/v1/rows"), QUESTIONS.encode())[0] == 200
    assert sorted(numbers(broker, 300)) == list(range(300))
    wait_until(lambda: mqtt_status(fleet)["waiting"] == 0)
    assert (mqtt_status(fleet)["published"], mqtt_status(fleet)["unpublished"]) == (300, 0)


def test_only_the_prediction_that_was_dropped_goes_again(proxied):
    fleet, broker, proxy = proxied(**PUBLISHING)
    broker.collect("out")
    times = itertools.count()
    proxy.drops = lambda packet: b'"n":"7"' in packet and next(times) == 0
    assert http(fleet.url("a0", "/v1/rows"), QUESTIONS.encode())[0] == 200
    assert numbers(broker, 300) == [*range(7), *range(8, 300), 7]


def test_predictions_that_wait_outlast_a_stop(proxied):
    fleet, broker, proxy = proxied(**PUBLISHING)
    broker.collect("out")
    proxy.drops = lambda packet: packet[0] >> 4 == PUBLISH
    assert http(fleet.url("a0", "/v1/rows"), QUESTIONS.encode())[0] == 200
    fleet.stop()
    proxy.drops = lambda packet: False
    restart(fleet)
    assert numbers(broker, 300) == list(range(300))
    wait_until(lambda: not Path("fleet.state/agent-a0/mqtt-outbox").exists())


def test_the_first_releases_id_is_left_once_its_queue_is_read(proxied):
    fleet, broker, proxy = proxied()
    client_id = mqtt_status(fleet)["client_id"]
    session = Path("fleet.state/agent-a0/mqtt.json")

    def start_as_upgraded():
        session.unlink()
        fleet.start("a0")

    fleet.stop()
    start_as_upgraded()
    await_connection(fleet, 1)
    (old_id,) = set(re.findall(r" as (meshfit-\S+)", broker.log())) - {client_id}
    fleet.stop()
    broker.stop()
    broker.start()
    broker.publish([("p/kept", '{"x": 1, "y": 2}')], retain=True)
    command = f"mosquitto_sub -h {fleet.host} -p {PORT} -i {old_id} -c -q 1 -t p/# -C 1"
    subprocess.check_output(command.split())
    send_rows(broker, 50)
    proxy.messages_per_second = 100
    start_as_upgraded()
    wait_until(lambda: client_id in session.read_text())
    send_rows(broker, 5)
    status = await_rows(fleet, 55)
    assert (status["rows"], status["mqtt"]["gaps"]) == (55, 0)
    assert broker.log().count(f"Sending PUBLISH to {client_id} (d0, q1, r0") == 5
    assert f"UNSUBSCRIBE from {old_id}" in broker.log()
