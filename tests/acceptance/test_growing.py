"""Fleets that start with little or nothing, on the Beijing stations as they are.

These print figures of docs/performance.md.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor

from support.fleet import meshfit, wait_until
from support.live import post, replay

DAY = 24
YEAR = 365 * DAY


def station(data, name):
    (file,) = data.glob(f"beijing/*{name}*.gz")
    return pd.read_csv(file).rename(columns={"PM2.5": "y"})


def start(fleets, name, samples, *flags, renews=True):
    Path(name).mkdir()
    files = [f"{name}/{number}.csv" for number in range(len(samples))]
    for rows, file in zip(samples, files, strict=True):
        rows.to_csv(file, index=False)
    meshfit("init", *files, "--target", "y", *flags, "-o", "init.json")
    document = json.loads(Path("init.json").read_text())
    document["learning"]["renew"] = renews
    return fleets(document, path=f"{name}/fleet.json").start()


def rmse(predicted, rows):
    known = rows.y.notna().to_numpy()
    return np.sqrt(np.mean((np.asarray(predicted)[known] - rows.y[known].to_numpy()) ** 2))


def ask(fleet, agent, rows):
    answers = post(fleet, agent, "/v1/predict", rows.drop(columns="y"))
    return answers.reindex(index=rows.index, columns=["y"]).y


def await_renewals(fleet):
    """A real day is long enough for one."""

    def is_idle(agent):
        status = fleet.get(agent, "/v1/status")
        is_renewing = status["renewal"]["state"] in ("due", "running")
        return not (is_renewing or status["change"] or status["serves_old_version"])

    wait_until(lambda: all(map(is_idle, fleet.ids)))


@pytest.mark.parametrize("sample_rows", [DAY, 0])
def test_three_stations_learn_all_of_sixty_days(data, fleets, sample_rows):
    stations = [station(data, name) for name in ("Dongsi", "Tiantan", "Guanyuan")]
    samples = [rows[:sample_rows] for rows in stations if sample_rows]
    fleet = start(fleets, "three", samples, "--agents", 3)
    sites = list(zip(fleet.ids, stations, strict=True))
    for agent, rows in sites:
        post(fleet, agent, "/v1/rows", rows[:49])
    for agent, rows in sites:
        wait_until(lambda agent=agent, rows=rows: ask(fleet, agent, rows[49:50]).notna().all())
    for first in range(49, 60 * DAY, DAY):
        for agent, rows in sites:
            day = rows[first : min(first + DAY, 60 * DAY)]
            assert ask(fleet, agent, day).notna().all()
            post(fleet, agent, "/v1/rows", day)
        await_renewals(fleet)
    fleet.wait()

    for agent, rows in sites:
        assert fleet.get(agent, "/v1/status")["rows_learned"] == rows.y[: 60 * DAY].count()
    past = pd.concat(rows[: 60 * DAY] for rows in stations).dropna(subset="y")
    tests = [rows[60 * DAY : 75 * DAY] for rows in stations]
    ours = pd.concat(ask(fleet, agent, rows) for agent, rows in zip(fleet.ids, tests, strict=True))
    winds = pd.CategoricalDtype(past.wd.dropna().unique())

    def inputs(rows):
        return rows.drop(columns=["No", "year", "station", "y"]).astype({"wd": winds})

    test = pd.concat(tests)
    theirs = LGBMRegressor(verbose=-1, n_jobs=1).fit(inputs(past), past.y).predict(inputs(test))
    print(f"fleet {rmse(ours, test):.2f}, LightGBM {rmse(theirs, test):.2f}")
    assert rmse(ours, test) <= 1.15 * rmse(theirs, test)


@pytest.mark.xfail(reason="1.07 times: 23.4 against 21.9, whose trees have seen the last year")
def test_features_from_two_weeks_catch_up_with_those_of_the_whole_stream(data, fleets):
    rows = station(data, "Dongsi")[: 5 * YEAR // 2]
    errors = {}
    for name, sample in {"renewed": rows[: 14 * DAY], "whole": rows}.items():
        fleet = start(fleets, name, [sample], "--agents", 1, renews=name == "renewed")
        for first in range(0, len(rows) - YEAR, 7 * DAY):
            post(fleet, "a0", "/v1/rows", rows[first : min(first + 7 * DAY, len(rows) - YEAR)])
            await_renewals(fleet)
        fleet.wait()
        answers = []
        for first in range(len(rows) - YEAR, len(rows), DAY):
            answers.append(replay(fleet, rows[first : first + DAY]))
            await_renewals(fleet)
        errors[name] = rmse(pd.concat(answers).y, rows[-YEAR:])
        fleet.stop()
    print(errors)
    assert errors["renewed"] <= 1.05 * errors["whole"]
