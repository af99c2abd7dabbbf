"""Discovery, read as homeassistant/components/mqtt reads it: discovery.py for the topic, and
sensor.py and binary_sensor.py for what a template's result does to an entity."""

import json
import re
import subprocess
from pathlib import Path

from jinja2.sandbox import ImmutableSandboxedEnvironment

from support.broker import PORT, mqtt_status
from support.fleet import http, wait_until

TOPIC = re.compile(r"homeassistant/(sensor|binary_sensor)/[\w-]+/config", re.ASCII)
ODD = "roof {{ 7*7 }} %} 'é\" \\"


def post(fleet, rows):
    assert http(fleet.url("a0", "/v1/rows"), json.dumps(rows).encode())[0] == 200


def retained_entities(fleet, count):
    """What a Home Assistant finds that connects later, by device and entity."""
    command = f"mosquitto_sub -h {fleet.host} -p {PORT} -v -t homeassistant/# -W 60 -C {count}"
    entities = {}
    for line in subprocess.check_output(command.split(), text=True).splitlines():
        topic, payload = line.split(" ", 1)
        config = json.loads(payload) | {"component": TOPIC.fullmatch(topic)[1]}
        entities[config["device"]["name"], config["name"]] = config
    assert len({config["unique_id"] for config in entities.values()}) == count
    return entities


def state_after(config, messages):
    state = "unknown"
    template = ImmutableSandboxedEnvironment().from_string(config["value_template"])
    for message in messages:
        result = template.render(value_json=json.loads(message), this={"state": state}).strip()
        if config["component"] == "binary_sensor":
            assert result in ("", "ON", "OFF")
            state = result or state
        elif "state_class" in config:
            state = float(result) if result else state
        else:
            state = result
    return state


def test_each_series_is_a_device_with_its_own_predictions(subscribed):
    model = {"series": {"column": "at"}, "targets": [{"name": "y 'hat\""}]}
    fleet, broker = subscribed(model=model, topics=["#"], publish="out", output={})
    post(fleet, [{"at": ODD, "x": i % 7, "y 'hat\"": 2 * (i % 7)} for i in range(60)])
    wait_until(lambda: fleet.get("a0", "/v1/model")["rows"] == 60)
    wait_until(lambda: mqtt_status(fleet)["published"] == 60)
    broker.collect("out")
    post(fleet, [{"at": ODD, "x": 1}, {"at": "cellar", "x": 3}])
    messages = broker.read("out", 2)

    entities = retained_entities(fleet, 6)
    assert {config["state_topic"] for config in entities.values()} == {"out"}
    for series, expected in ((ODD, 2), ("cellar", 6)):
        device = f"meshfit a0 {series}"
        assert round(state_after(entities[device, "y 'hat\""], messages)) == expected
        assert state_after(entities[device, "trust"], messages) == "ok"
        assert state_after(entities[device, "alarm"], messages) == "OFF"
    assert mqtt_status(fleet)["messages"] == 0


def test_a_broker_that_has_forgotten_is_told_again(subscribed):
    fleet, broker = subscribed(publish="out")
    first = retained_entities(fleet, 3)
    broker.stop()
    broker.start()
    wait_until(lambda: mqtt_status(fleet)["connections"] == 2)
    post(fleet, [{"x": 1}])
    assert retained_entities(fleet, 3) == first


def test_a_broker_that_refuses_discovery_still_gets_predictions(subscribed):
    Path("acl").write_text("topic readwrite p/#\ntopic readwrite out\n")
    fleet, _ = subscribed("acl_file acl", publish="out")
    post(fleet, [{"x": 1}])
    wait_until(lambda: mqtt_status(fleet)["published"] == 1)
    assert (mqtt_status(fleet)["discovery"], mqtt_status(fleet)["unpublished"]) == ("refused", 0)
