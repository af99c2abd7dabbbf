"""Agents with every default serve what has lately been right."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from support.fleet import meshfit
from support.live import post, replay, teach

NOISE = 0.1


def readings(seed, first, count, offset=0.0, gain=1.0):
    random = np.random.default_rng([seed, first])
    x1, x2 = random.uniform(-2, 2, (2, count))
    y = gain * (5 + np.sin(2 * x1) + x2 / 2) + offset + random.normal(0, NOISE, count)
    time = 1700000000 + 600 * np.arange(first, first + count)
    return pd.DataFrame({"time": time, "x1": x1, "x2": x2, "y": y})


def start(fleets, histories, *flags):
    histories[0].to_csv("sample.csv", index=False)
    words = ["--target", "y", "--agents", len(histories), "--count", 64, *flags]
    meshfit("init", "sample.csv", *words, "-o", "init.json")
    fleet = fleets(json.loads(Path("init.json").read_text())).start()
    for agent, rows in zip(fleet.ids, histories, strict=True):
        teach(fleet, agent, rows)
    fleet.wait()
    return fleet


def ask(fleet, agent, rows, query=""):
    return post(fleet, agent, f"/v1/predict?{query}", rows.drop(columns="y"))


def rmse(said, rows):
    return np.sqrt(np.mean((said.y - rows.y) ** 2))


@pytest.mark.parametrize(("method", "columns"), [("admm", "time x1 x2 y"), ("exact", "x1 x2 y")])
def test_200_rows_after_a_jump_at_every_site(fleets, method, columns):
    def rows(*words):
        return readings(*words)[columns.split()]

    fleet = start(fleets, [rows(site, 0, 2000) for site in range(3)], "--method", method)
    old = rmse(ask(fleet, "a0", rows(9, 2000, 500)), rows(9, 2000, 500))
    for site, agent in enumerate(fleet.ids):
        teach(fleet, agent, rows(site, 2000, 200, 10 * NOISE))
    fleet.wait()
    later = rows(9, 2200, 500, 10 * NOISE)
    errors = [rmse(ask(fleet, agent, later), later) for agent in fleet.ids]
    print(f"{max(errors) / old:.2f} times the old error")
    assert max(errors) < 2 * old


def test_a_site_that_changes_alone_follows_its_own_rows_under_a_trust_word(fleets):
    fleet = start(fleets, [readings(site, 0, 2000) for site in range(3)])
    for first in range(2000, 2400, 50):
        for site, agent in enumerate(fleet.ids):
            teach(fleet, agent, readings(site, first, 50, gain=1 if site else 3))
    fleet.wait()
    own, usual = readings(9, 2400, 200, gain=3), readings(9, 2400, 200)
    said = ask(fleet, "a0", own, "trust=true&level=0.95")
    assert rmse(said, own) < 3 * NOISE
    assert (said.trust != "ok").all()
    assert own.y.between(said.y_lower, said.y_upper).mean() > 0.9
    assert rmse(ask(fleet, "a1", usual), usual) < 1.3 * NOISE

    next_year = own.assign(time=own.time + 365 * 86400)
    assert rmse(ask(fleet, "a0", next_year), usual) < 2 * NOISE
    assert rmse(ask(fleet, "a0", own, "personal=false"), usual) < 2 * NOISE

    fleet.stop("a0", how=signal.SIGTERM)
    fleet.start("a0").wait()
    assert rmse(ask(fleet, "a0", own), own) < 3 * NOISE


def test_intervals_hold_through_a_month_with_a_dead_sensor(fleets):
    history = readings(0, 0, 2000)
    history.loc[7, "x2"] = np.nan
    fleet = start(fleets, [history])
    dead = readings(0, 2000, 720).assign(x2=np.nan)
    said = replay(fleet, dead, "trust=true&level=0.95", step=48)
    assert (said.trust != "ok").all() and said.trust[0] == "filled"
    assert 0.92 < dead.y.between(said.y_lower, said.y_upper).mean() < 0.99


def test_each_row_of_a_request_is_answered_from_those_before_it(fleets):
    fleet = start(fleets, [readings(0, 0, 2000)])
    rows = pd.concat(
        [readings(0, 2000, 100), readings(0, 2100, 300, 10 * NOISE)], ignore_index=True
    )
    sent = rows.assign(y=rows.y.mask(rows.index % 10 == 9))
    said = post(fleet, "a0", "/v1/rows?predict=true&alarm=true", sent)
    errors = (said.y - rows.y).abs()
    assert len(said) == len(rows)
    assert errors[:100].max() < 5 * NOISE and errors[100] > 6 * NOISE
    assert errors[200:].mean() < 2 * NOISE
    assert not said.alarm[:100].any() and said.alarm[150:].all()


def from_nothing(fleets, agents, *flags, folder="run"):
    meshfit("init", "--target", "y", "--agents", agents, *flags, "-o", "init.json")
    Path(folder).mkdir()
    return fleets(json.loads(Path("init.json").read_text()), path=f"{folder}/fleet.json").start()


def stream(fleet, histories, first, end, step):
    for at in range(first, end, step):
        for agent, rows in zip(fleet.ids, histories, strict=True):
            post(fleet, agent, "/v1/rows", rows[at : min(at + step, end)])
        fleet.wait()


def pump(seed, count):
    """Its inputs wander, so the first rows show only a part of each curve."""
    random = np.random.default_rng(seed)
    weather, flow = lfilter([0.45], [1, -0.9], random.normal(size=(2, count)))
    temp = 15 + 6 * np.sin(np.arange(count) * 2 * np.pi / 144) + 2 * weather
    y = 20 + 2 * (5 + flow) ** 2 + 2.4 * np.maximum(temp - 17, 0) + random.normal(0, 2, count)
    return pd.DataFrame({"temp": temp, "flow": flow, "y": y})


def test_intervals_hold_from_a_fleets_first_rows(fleets):
    inside = []
    for seed in (0, 2, 4):
        fleet = from_nothing(fleets, 2, folder=f"run{seed}")
        histories = [pump(seed + site, 150) for site in range(2)]
        for end in range(25, 150, 25):
            stream(fleet, histories, end - 25, end, 25)
            for agent, rows in zip(fleet.ids, histories, strict=True):
                later = rows[end : end + 25]
                said = ask(fleet, agent, later, "level=0.95&trust=true")
                inside.extend(later.y.between(said.y_lower, said.y_upper)[said.trust == "ok"])
        fleet.stop()
    print(f"{np.mean(inside):.3f} of {len(inside)}")
    assert len(inside) > 400 and 0.91 < np.mean(inside) < 0.99


def states(seed, classes):
    centres = np.random.default_rng(5).normal(0, 2.5, (3, 4))
    noise = np.random.default_rng(seed).normal(size=(len(classes), 4))
    rows = pd.DataFrame(centres[classes] + noise, columns=list("abcd"))
    return rows.assign(y=np.array(["walk", "run", "cycle"])[classes])


@pytest.mark.parametrize("run", [150, 1000])
def test_a_run_of_one_class_does_not_count_against_the_others(fleets, run):
    fleet = from_nothing(fleets, 3)
    histories = [states(site, (np.arange(1000) // run + site) % 3) for site in range(3)]
    stream(fleet, histories, 0, 1000, 250)
    mixed = states(9, np.arange(1500) % 3)
    shared = (ask(fleet, "a0", mixed, "personal=false").y == mixed.y).mean()
    assert shared > 0.95
    for agent in fleet.ids:
        assert (ask(fleet, agent, mixed).y == mixed.y).mean() > shared - 0.015


def office(seed, count):
    hours = np.arange(count)
    load = 50 + 30 * ((hours % 24 >= 8) & (hours % 24 < 18))
    noise = np.random.default_rng(seed).normal(0, 3, count)
    return pd.DataFrame({"time": 1700006400 + 3600 * hours, "y": load + noise})


@pytest.mark.parametrize("has_sample", [True, False])
def test_a_default_forecast_follows_the_daily_cycle(fleets, has_sample):
    office(1, 600).to_csv("sample.csv", index=False)
    fleet = from_nothing(fleets, 1, "--ahead", 6, *["sample.csv"] * has_sample)
    rows = office(0, 1200)
    stream(fleet, [rows], 0, 960, 240)
    said = post(fleet, "a0", "/v1/predict", rows[960:])
    errors = said.iloc[:, 0] - rows.y.shift(-6)[960:]
    assert np.sqrt(np.mean(errors.dropna() ** 2)) < 5  # the noise is 3, and the mean misses by 15


@pytest.mark.parametrize(
    ("start_s", "step_s"), [(1700006400, 60), (1700006400, 86400), (0, 3600)], ids=str
)
def test_a_forecast_takes_no_hour_that_its_rows_cannot_show(start_s, step_s):
    office(0, 600).assign(time=start_s + step_s * np.arange(600)).to_csv("rows.csv", index=False)
    meshfit("init", "rows.csv", "--target", "y", "--time", "time", "--ahead", 1, "-o", "init.json")
    inputs = json.loads(Path("init.json").read_text())["model"]["inputs"]
    assert [column["name"] for column in inputs] == ["y_now"]
