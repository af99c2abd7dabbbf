"""Fleets that start from little or nothing, on the Beijing stations, with every default.

These print figures of docs/performance.md.
"""

import json
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor

from support.fleet import http, meshfit, wait_until
from support.public import AIR

TARGET = "PM2.5"
DAY = 24


def station(data, name, days=None):
    rows = pd.read_csv(next(data.glob(f"beijing/*{name}*")))
    return rows if days is None else rows[: days * DAY]


def post(fleet, agent, rows, path="/v1/rows"):
    status, body = http(fleet.url(agent, path), rows.to_csv(index=False).encode())
    assert status == 200, body
    return json.loads(body)


def predict(fleet, agent, rows):
    """Without their times, so that no recent error corrects them."""
    path = "/v1/predict?personal=off&recent=off"
    answers = post(fleet, agent, rows.drop(columns=TARGET), path)["predictions"]
    return np.array([answer[TARGET] if answer else np.nan for answer in answers], dtype=float)


def rmse(predicted, rows):
    misses = predicted - rows[TARGET].to_numpy()
    return np.sqrt(np.mean(misses[rows[TARGET].notna()] ** 2))


def status(fleet, agent):
    return fleet.get(agent, "/v1/status")


def settle(fleet):
    """Rows come an hour apart in life, which is time enough for whatever they set off."""

    def is_settled(now):
        return not now["change"] and now["rows_learned"] == now["rows"] and not now["rebuild"]

    wait_until(lambda: all(is_settled(status(fleet, a)) for a in fleet.ids), 600, 0.01)


def start(fleets, samples, count, name="fleet", *flags):
    Path(name).mkdir()
    files = [Path(name, f"sample-{i}.csv") for i in range(len(samples))]
    for file, rows in zip(files, samples, strict=True):
        rows.to_csv(file, index=False)
    made = Path(name, "made.json")
    meshfit("init", *files, "--target", TARGET, "--agents", count, "-o", made, *flags)
    document = json.loads(made.read_text())
    recipe = {key: document[key] for key in ("model", "learning") if key in document}
    return fleets(recipe, count, path=f"{name}/fleet.json").start()


def for_lightgbm(rows):
    winds = pd.Categorical(rows.wd, sorted(set(rows.wd.dropna())))
    return rows[[*AIR, "hour"]].assign(wd=winds)


@pytest.mark.parametrize("sample_days", [0, 1])
def test_three_stations_from_one_day_and_from_nothing(data, fleets, sample_days):
    tables = [station(data, name, 75) for name in ("Dongsi", "Tiantan", "Guanyuan")]
    fleet = start(fleets, [rows[:DAY] for rows in tables] * sample_days, 3)
    sites = dict(zip(fleet.ids, tables, strict=True))
    for first in [*range(48), *range(48, 60 * DAY, 12)]:
        for agent, rows in sites.items():
            post(fleet, agent, rows[first : first + (1 if first < 48 else 12)])
        settle(fleet)
        for agent, rows in sites.items():
            if first >= 47 and first % 120 in (47, 48):
                assert np.isfinite(predict(fleet, agent, rows[first + 1 :][:24])).all()
    fleet.wait()
    learned = pd.concat(rows[: 60 * DAY] for rows in tables).dropna(subset=TARGET)
    later = pd.concat(rows[60 * DAY :] for rows in tables)
    assert sum(status(fleet, agent)["rows"] for agent in fleet.ids) == len(learned)
    ours = np.concatenate(
        [predict(fleet, agent, rows[60 * DAY :]) for agent, rows in sites.items()]
    )
    peer = LGBMRegressor(verbose=-1, n_jobs=1).fit(for_lightgbm(learned), learned[TARGET])
    theirs = peer.predict(for_lightgbm(later))
    version = status(fleet, "a0")["version"]
    print(f"{rmse(ours, later):.2f} at version {version}; LightGBM {rmse(theirs, later):.2f}")
    assert rmse(ours, later) <= 1.15 * rmse(theirs, later)


def test_years_from_two_weeks_are_as_good_as_features_tuned_on_them_all(data, fleets):
    days = 912
    rows = station(data, "Dongsi", days)
    errors = []
    for name, sample in {"renewed": rows[: 14 * DAY], "hindsight": rows}.items():
        fleet = start(fleets, [sample], 1, name)
        predicted = []
        for day in range(days):
            today = rows[day * DAY :][:DAY]
            if day >= days - 365:
                predicted.append(predict(fleet, "a0", today))
            post(fleet, "a0", today)
            settle(fleet)
        errors.append(rmse(np.concatenate(predicted), rows[-365 * DAY :]))
        print(f"{name}: {errors[-1]:.2f} at version {status(fleet, 'a0')['version']}")
        fleet.stop()
    assert errors[0] <= 1.05 * errors[1]


def memory_mb(fleet, agent, key):
    lines = Path(f"/proc/{fleet.processes[agent].pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def test_what_tuning_costs_on_four_years_of_twelve_stations(data, fleets):
    tables = [pd.read_csv(file) for file in sorted(data.glob("beijing/*.gz"))]
    fleet = start(fleets, [rows[: 14 * DAY] for rows in tables], 12)
    fleet.stop()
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
