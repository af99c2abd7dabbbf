"""What a renewal costs a fleet of real size.

This prints figures of docs/performance.md.
"""

import json
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd

from support.fleet import http, meshfit, wait_until

TARGET = "PM2.5"
DAY = 24


def post(fleet, agent, rows, path="/v1/rows"):
    status, body = http(fleet.url(agent, path), rows.to_csv(index=False).encode())
    assert status == 200, body
    return json.loads(body)


def status(fleet, agent):
    return fleet.get(agent, "/v1/status")


def start(fleets, samples, count):
    files = [Path(f"sample-{i}.csv") for i in range(len(samples))]
    for file, rows in zip(files, samples, strict=True):
        rows.to_csv(file, index=False)
    made = Path("made.json")
    meshfit("init", *files, "--target", TARGET, "--agents", count, "-o", made)
    document = json.loads(made.read_text())
    recipe = {key: document[key] for key in ("model", "learning") if key in document}
    return fleets(recipe, count)


def memory_mb(fleet, agent, key):
    lines = Path(f"/proc/{fleet.processes[agent].pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def test_what_tuning_costs_on_four_years_of_twelve_stations(data, fleets):
    tables = [pd.read_csv(file) for file in sorted(data.glob("beijing/*.gz"))]
    fleet = start(fleets, [rows[: 14 * DAY] for rows in tables], 12)
    fleet.document.setdefault("learning", {})["renew"] = False
    fleet.save()
    fleet.start()
    for agent, rows in zip(fleet.ids, tables, strict=True):
        post(fleet, agent, rows)
    fleet.wait(600)

    def sent():
        peers = [status(fleet, agent)["peers"] for agent in fleet.ids]
        return np.array([sum(peer["bytes_sent"] for peer in each) for each in peers])

    before, delays, ended = sent(), [], threading.Event()
    body = tables[0][:1].drop(columns=TARGET).to_csv(index=False).encode()

    def keep_asking():
        while not ended.wait(0.02):
            began = time.perf_counter()
            is_answered = http(fleet.url("a0", "/v1/predict"), body)[0] == 200
            delays.append(time.perf_counter() - began if is_answered else np.inf)

    asker = threading.Thread(target=keep_asking)
    asker.start()
    began = time.monotonic()
    assert http(fleet.url("a0", "/v1/renew"), b"")[0] == 200
    last = wait_until(lambda: status(fleet, "a0")["renewal"]["last"], 900)
    seconds, spent = time.monotonic() - began, (sent() - before).max() / 1e6
    fleet.wait(600)
    ended.set()
    asker.join()
    peak = max(memory_mb(fleet, agent, "VmHWM") for agent in fleet.ids)
    print(
        f"{last['outcome']} in {seconds:.0f} s: at most {spent:.2f} MB sent and {peak:.0f} MB held;"
        f" predictions' 99th percentile {1000 * np.quantile(delays, 0.99):.1f} ms"
    )
    assert last["agents"] == 12 and np.isfinite(delays).all()
    assert spent < 2 and peak < 200
