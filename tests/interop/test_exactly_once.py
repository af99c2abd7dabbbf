"""Rows with times count once through kills, by every way in, when senders retry everything."""

import contextlib
import http.client
import json
import random
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support import fleet as fleet_tools
from support.broker import mqtt_status
from support.fleet import BIN, meshfit, wait_until

KILLS, BATCH, LAG, EPOCH = 50, 40, 3, 1_700_000_000
ROWS = KILLS * BATCH
WAYS = ["feed", "http", "influx", "port", "mqtt"]
PLAIN = {"time": {"columns": ["time"]}}
LAGGED = {
    "inputs": [{"name": "x", "lag": LAG}],
    "time": {"columns": ["time"], "step_seconds": 1},
    "series": {"column": "id"},
}
VALUES = {
    way: np.random.default_rng(i).normal(size=(ROWS, 2)).round(3) for i, way in enumerate(WAYS)
}


def lines(way, form, first, end):
    return [
        form.format(id=way, t=EPOCH + i, x=x, y=y)
        for i, (x, y) in enumerate(VALUES[way].tolist()[first:end], first)
    ]


def table(way, first, end):
    return "id,time,x,y\n" + "".join(lines(way, "{id},{t},{x},{y}\n", first, end))


class Senders:
    """Each method sends rows, and returns whether it knows them to be safe."""

    def __init__(self, fleet, broker):
        self.fleet, self.broker = fleet, broker

    def feed(self, first, end):
        del first  # it is run anew, on the whole file
        Path("rows.csv").write_text(table("feed", 0, end))
        words = ["feed", "-c", self.fleet.path, "--agent", "a0", "--retry", "0.01", "rows.csv"]
        return (
            subprocess.run([BIN / "meshfit", *words], capture_output=True, check=False).returncode
            == 0
        )

    def http(self, first, end):
        body = table("http", first, end).encode()
        return fleet_tools.http(self.fleet.url("a0", "/v1/rows"), body)[0] == 200

    def influx(self, first, end):
        body = "".join(lines("influx", "m,id={id} x={x},y={y} {t}000000000\n", first, end)).encode()
        return fleet_tools.http(self.fleet.url("a0", "/api/v2/write"), body)[0] == 204

    def port(self, first, end):
        host, port = self.fleet.address("a0", "feed").split(":")
        with socket.create_connection((host, int(port))) as link, link.makefile("rb") as answer:
            link.sendall(table("port", first, end).encode())
            link.shutdown(socket.SHUT_WR)
            line = answer.readline()
        return line.endswith(b"\n") and "error" not in json.loads(line)

    def mqtt(self, first, end):
        form = '{{"id": "{id}", "time": {t}, "x": {x}, "y": {y}}}'
        self.broker.publish(("p/rows", line) for line in lines("mqtt", form, first, end))
        return True


def assert_holds_each_row_once(fleet, lag):
    x = np.concatenate([v[: ROWS - lag, 0] for v in VALUES.values()])
    y = np.concatenate([v[lag:, 1] for v in VALUES.values()])
    wait_until(lambda: fleet.get("a0", "/v1/model")["rows"] >= len(y))
    model = fleet.get("a0", "/v1/model")
    assert model["rows"] == fleet.get("a0", "/v1/status")["rows"] == len(y)
    # Whatever its penalty, the line passes through the mean of just these rows.
    intercept, slope = model["coefficients"][0]
    assert intercept + slope * x.mean() == pytest.approx(y.mean(), abs=1e-9)


@pytest.mark.parametrize(("model", "lag"), [(PLAIN, 0), (LAGGED, LAG)], ids=["plain", "lagged"])
def test_fifty_kills(subscribed, model, lag):
    fleet, broker = subscribed("max_queued_messages 0", model=model)
    senders, chance = Senders(fleet, broker), random.Random(lag)
    safe = dict.fromkeys(WAYS, 0)
    failures = []

    def send(way, end):
        with contextlib.suppress(OSError, http.client.HTTPException):
            if getattr(senders, way)(max(safe[way] - BATCH // 2, 0), end):
                safe[way] = end
        failures.append(safe[way] < end)

    for kill in range(1, KILLS + 1):
        threads = [threading.Thread(target=send, args=(way, kill * BATCH)) for way in WAYS]
        for thread in threads:
            thread.start()
        time.sleep(chance.uniform(0, 0.2) ** 2)  # to vary where the kill falls
        fleet.stop(how=signal.SIGKILL)
        for thread in threads:
            thread.join()
        fleet.start("a0")
    for way in WAYS:
        assert getattr(senders, way)(0, ROWS)
    broker.publish([("p/rows", '{"x": "the end", "time": 1e9}')])
    wait_until(lambda: mqtt_status(fleet)["rejected"] > 0)
    print(f"{sum(failures)} of {len(failures)} sendings were cut off")
    assert_holds_each_row_once(fleet, lag)
    assert fleet.get("a0", "/v1/status")["ingest"]["columns"]["time"]["repeated"] >= ROWS

    meshfit("rebuild", "-c", fleet.path)
    assert_holds_each_row_once(fleet, lag)


def test_the_same_rows_at_the_same_time_count_once(subscribed):
    fleet, broker = subscribed(model=PLAIN)
    senders = Senders(fleet, broker)
    with ThreadPoolExecutor(12) as pool:
        batches = [
            (way, end) for end in range(BATCH, ROWS + 1, BATCH) for way in ["http", "port"] * 3
        ]
        assert all(
            pool.map(lambda batch: getattr(senders, batch[0])(batch[1] - BATCH, batch[1]), batches)
        )
    counts = fleet.get("a0", "/v1/status")["ingest"]
    assert (counts["accepted"], counts["skipped"]) == (2 * ROWS, 4 * ROWS)

    in_another_format = "".join(lines("http", "m,id={id} x={x},y={y} {t}\n", 0, ROWS))
    answer = json.loads(
        fleet_tools.http(fleet.url("a0", "/v1/rows"), in_another_format.encode())[1]
    )
    assert answer["columns"] == {"time": {"repeated": ROWS}}
