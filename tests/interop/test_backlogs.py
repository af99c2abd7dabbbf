"""Joins of bare values from a real mosquitto, behind a link that throttles or stalls."""

import pytest

from support import backlog
from support.broker import mqtt_status
from support.fleet import wait_until


@pytest.mark.parametrize(("version", "overtakes"), [("5", True), ("3.1.1", False)])
def test_a_throttled_backlog_joins_rightly(subscribed, version, overtakes):
    backlog.throttled(*subscribed(model=backlog.JOINED, version=version), 30, 40, overtakes)


def test_messages_held_up_by_a_stall_join_rightly(subscribed):
    backlog.stalled(*subscribed(model=backlog.JOINED), 2, "yx")


def test_unavailable_ends_a_value_and_a_setting_holds(subscribed):
    inputs = [{"name": "x"}, {"name": "mode", "on_change": True}]
    fleet, broker = subscribed(model={"inputs": inputs, "join": {"max_age_seconds": 600}})
    messages = []
    for i in range(40):
        x, mode = i * 37 % 11, i // 8 % 3
        messages += [("p/mode", mode)] * (i % 8 == 0)
        messages += [("p/x", x), ("p/y", 2 * x + 5 * mode), ("p/x", "unavailable"), ("p/y", 99)]
    broker.publish(messages)
    wait_until(lambda: mqtt_status(fleet)["messages"] == len(messages))
    wait_until(lambda: fleet.get("a0", "/v1/model")["rows"] == 40)
    assert fleet.get("a0", "/v1/model")["coefficients"][0] == pytest.approx([0, 2, 5], abs=0.01)
