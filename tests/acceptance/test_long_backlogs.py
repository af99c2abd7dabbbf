"""Backlogs at the pace of a hosted broker, and stalls of many seconds."""

import pytest

from support import backlog


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize(
    ("count", "rate", "overtakes"), [(150, 10, False), (150, 10, True), (12, 1, False)]
)
def test_a_slow_backlog_joins_rightly(subscribed, version, count, rate, overtakes):
    backlog.throttled(*subscribed(model=backlog.JOINED, version=version), count, rate, overtakes)


@pytest.mark.parametrize("order", ["xy", "yx"])
def test_a_stall_of_12_seconds(subscribed, order):
    backlog.stalled(*subscribed(model=backlog.JOINED), 12, order)
