"""The other things that users call. Only a fleet of twelve has more than one core."""

import functools
import json
import time
from pathlib import Path
from typing import Any

import pandas as pd
from lightgbm import LGBMClassifier
from meshfit import MeshfitClassifier, fit

from bench import rows
from bench.job import (
    client,
    compare,
    ingest,
    init,
    on_cores,
    report,
    resident_mb,
    running,
    seconds,
    send,
    status,
)
from support.broker import Broker, mqtt_status
from support.fleet import meshfit, own_host, wait_until

MESSAGES = 20_000


def classes() -> None:
    X, y = rows.beijing_frame()
    bands = pd.cut(y, [0, 35, 115, 1000], labels=["good", "fair", "bad"]).astype(str)
    few, many = slice(None, None, 40), slice(None, None, 4)
    both: list[Any] = [MeshfitClassifier(), LGBMClassifier(n_jobs=1, verbose=-1)]
    fits = [functools.partial(each.fit, X[few], bands[few]) for each in both]
    ours, theirs = (len(X[few]) / seconds(work, 1) for work in fits)
    compare("Three classes, `fit` on 10,000 rows, against LightGBM", ours, theirs)
    answers = [functools.partial(each.predict_proba, X[many]) for each in both]
    ours, theirs = (len(X[many]) / seconds(work, 1) for work in answers)
    compare("Three classes, `predict_proba`, against LightGBM", ours, theirs)
    X[many].join(bands[many]).to_csv("bands.csv", index=False)
    count, took, peak = ingest(both[0].fleet_, Path("bands.csv"))
    report("Three classes, ingest", f"{count / took:,.0f} rows/s; {peak:.0f} MB")


def forecasts() -> None:
    path = rows.meters(1000, 200)
    frame = pd.read_csv(path, parse_dates=["time"])
    count, took, peak = ingest(rows.forecast(), path)
    report("Forecasts of 1,000 series, ingest", f"{count / took:,.0f} rows/s; {peak:.0f} MB")
    model = fit(rows.forecast(), frame)
    model.save("forecast.json")
    took = seconds(lambda: client("predict", "--model=forecast.json", path))
    report("Forecasts of 1,000 series, `meshfit predict`", f"{len(frame) / took:,.0f} rows/s")
    took = seconds(lambda: model.predict(frame))
    report("Forecasts of 1,000 series, Python", f"{len(frame) / took:,.0f} rows/s")


def intervals() -> None:
    path, model = rows.stations()[0], rows.beijing_model()
    took = seconds(lambda: client("predict", "--model", model, path, "--level=0.9", "--trust"))
    count = path.read_bytes().count(b"\n") - 1
    report("`meshfit predict` with intervals and trust", f"{count / took:,.0f} rows/s")


def explain() -> None:
    command = ("explain", "--model", rows.beijing_model())
    for what, files in (("made-up rows", []), ("all of Beijing", [rows.beijing()])):
        took = seconds(functools.partial(client, *command, *files), 1)
        report(f"`explain`, on {what}", f"{took:.2f} s")


def fleet_of_twelve() -> None:
    def timed(what: str, *commands: list[Any]) -> None:
        start = time.perf_counter()
        for words in commands:
            meshfit(*words, "-c", fleet.path)
        fleet.wait(120)
        report(what, f"{time.perf_counter() - start:.2f} s")

    with running(rows.beijing_fleet(), 12) as fleet:
        pairs = zip(fleet.ids, rows.stations(), strict=True)
        feeds = [["feed", "--agent", agent, path] for agent, path in pairs]
        timed("Twelve stations, fed and converged", *feeds)
        timed("`wait` on that fleet, once quiet")
        links = [peer for agent in fleet.ids for peer in status(fleet, agent)["peers"]]
        sent = sum(peer["bytes_sent"] for peer in links) / 12 / 1e6
        size = max(resident_mb(fleet, agent) for agent in fleet.ids)
        report("Each of its agents", f"sent {sent:.1f} MB; the largest holds {size:.0f} MB")
        timed("Renewing its features from the kept rows, until converged", ["retune", "--yes"])
        add = ["model", "add", "ozone", rows.stations()[0], "--target=O3"]
        timed("Adding a named model, until converged", add, ["apply", "--yes"])


def _mqtt_rate(document: dict[str, Any], frame: pd.DataFrame, count: str) -> float:
    """From the broker's queue, so that the sender's pace does not count."""
    broker = Broker(own_host(), "max_queued_messages 0")
    settings = {"broker": broker.address, "topics": ["rows"], "publish": "answers"}
    try:
        with running(document | {"agents": [{"id": "a0", "mqtt": settings}]}, None) as fleet:
            send(fleet, "a0", rows.simulated(MESSAGES, 3))
            wait_until(lambda: mqtt_status(fleet)["state"] == "subscribed")
            fleet.stop()
            broker.publish(("rows", json.dumps(row)) for row in frame.to_dict("records"))
            start = time.perf_counter()
            with on_cores(0):
                fleet.start("a0")
            wait_until(lambda: mqtt_status(fleet)[count] >= len(frame), 30, 0.01)
            return len(frame) / (time.perf_counter() - start)
    finally:
        broker.stop()


def mqtt() -> None:
    path = rows.simulated(MESSAGES, 3)
    document = init(path, "--target=y", "--agents=1")
    frame = pd.read_csv(path)
    frame["time"] += MESSAGES
    rate = _mqtt_rate(document, frame, "accepted")
    report("MQTT, learning a row from each message", f"{rate:,.0f} rows/s")
    rate = _mqtt_rate(document, frame.drop(columns="y"), "published")
    report("MQTT, answering each message", f"{rate:,.0f} rows/s")


BENCHMARKS = (classes, forecasts, intervals, explain, fleet_of_twelve, mqtt)
