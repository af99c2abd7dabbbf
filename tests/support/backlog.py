"""Bare values with no time, which reach an agent through a bad link. y is always twice x."""

import time
from collections.abc import Iterator

from support.broker import Broker, mqtt_status
from support.fleet import Fleet, wait_until
from support.proxy import Proxy

MAX_AGE = 0.4
JOINED = {"join": {"max_age_seconds": MAX_AGE}}


def bursts(count: int, order: str = "yx") -> Iterator[tuple[str, int]]:
    for i in range(count):
        x = i * 37 % 11
        yield from ((f"p/{name}", 2 * x if name == "y" else x) for name in order)


def let_pass(seconds: float) -> None:
    """For scenarios that are about time itself."""
    end = time.monotonic() + seconds
    wait_until(lambda: time.monotonic() > end)


def start(fleet: Fleet) -> None:
    fleet.start("a0")
    wait_until(lambda: mqtt_status(fleet)["state"] == "subscribed")


def behind_proxy(fleet: Fleet, broker: Broker) -> Proxy:
    """Leaves the agent stopped, with its session at the broker."""
    fleet.stop()
    proxy = Proxy(broker.address)
    fleet.document["agents"][0]["mqtt"]["broker"] = proxy.address
    fleet.save()
    return proxy


def assert_joined_rightly(fleet: Fleet, messages: int, rows: int) -> None:
    """Once so many messages are read: at least so many rows, and each of them right."""

    def taken() -> int:
        status = fleet.get("a0", "/v1/status")
        return int(status["mqtt"]["messages"] == messages and status["mqtt"]["accepted"])

    wait_until(lambda: taken() >= rows, timeout=120)
    wait_until(lambda: fleet.get("a0", "/v1/model")["rows"] == taken())
    intercept, slope = fleet.get("a0", "/v1/model")["coefficients"][0]
    print(f"{taken()} rows of {messages // 2}, slope {slope:.4f}")
    assert abs(slope - 2) < 0.01 and abs(intercept) < 0.05


def throttled(fleet: Fleet, broker: Broker, count: int, rate: float, overtakes: bool) -> None:
    proxy = behind_proxy(fleet, broker)
    proxy.messages_per_second, proxy.answers_overtake = rate, overtakes
    broker.publish(bursts(count))
    let_pass(MAX_AGE)
    fleet.start("a0")
    assert_joined_rightly(fleet, 2 * count, count - 1)
    proxy.close()


def stalled(fleet: Fleet, broker: Broker, seconds: float, order: str) -> None:
    proxy = behind_proxy(fleet, broker)
    start(fleet)
    let_pass(1)
    with proxy.stalled():
        broker.publish(bursts(60, order))
        let_pass(seconds)
    assert_joined_rightly(fleet, 120, 60)
    proxy.close()
