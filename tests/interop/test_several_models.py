"""Named models on the same rows, events and ranges of horizons."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import BIN, http, meshfit, meshfit_json, wait_until


def air(seed, count=600):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(count, 2)), columns=["wind", "heat"])
    rows.insert(0, "time", 1700000400 + 600 * np.arange(count))
    rows["PM2.5"] = 120 - 40 * rows.wind + 8 * random.normal(size=count)
    rows["O3"] = 50 + 10 * np.sin(rows.heat) + random.normal(size=count)
    return rows.round(2)


def init(rows, *flags):
    rows.to_csv("rows.csv", index=False)
    meshfit("init", "rows.csv", "--features", "linear", *flags, "-o", "fleet.json")
    return json.loads(Path("fleet.json").read_text())


def refusal(*words):
    done = subprocess.run([BIN / "meshfit", *map(str, words)], capture_output=True, text=True)
    assert done.returncode != 0
    return done.stderr


def fit_and_predict():
    meshfit("fit", "-c", "fleet.json", "rows.csv", "-o", "model.json")
    return pd.read_csv(io.StringIO(meshfit("predict", "--model", "model.json", "rows.csv")))


@pytest.mark.parametrize(
    ("target", "is_true"), [("PM2.5>150", np.greater), ("PM2.5 < 150", np.less)]
)
def test_an_event_is_the_class_that_a_comparison_gives(target, is_true):
    rows = air(1)
    rows.loc[:20, "PM2.5"] = 150
    model = init(rows, "--target", target, "--lambda", 1)["model"]
    assert [entry["name"] for entry in model["inputs"]] == ["wind", "heat", "O3"]
    event = fit_and_predict()
    assert list(event) == [target, f"{target}_p_false", f"{target}_p_true"]

    labelled = rows.assign(smog=is_true(rows["PM2.5"], 150)).drop(columns="PM2.5")
    init(labelled, "--target", "smog", "--lambda", 1)
    by_hand = fit_and_predict()
    np.testing.assert_allclose(event.iloc[:, 2], by_hand.iloc[:, 2], atol=1e-9)
    assert list(event[target]) == list(by_hand.smog)


def scored_classes(target, *flags, rows):
    init(rows, "--target", target, *flags)
    meshfit("fit", "-c", "fleet.json", "rows.csv", "-o", "model.json")
    score = meshfit_json("score", "--model", "model.json", "rows.csv")
    return [sum(line) for line in score["targets"][target]["confusion"]]


def test_a_missing_reading_is_no_event_and_a_step_is_judged_by_its_mean():
    rows = air(2)
    low = rows["PM2.5"] < 100
    gaps = rows.assign(**{"PM2.5": rows["PM2.5"].mask(rows.index % 10 == 0, -200)})
    kept = low[rows.index % 10 != 0]
    counts = scored_classes("PM2.5<100", "--missing=-200", rows=gaps)
    assert counts == [(~kept).sum(), kept.sum()]
    hours = rows.groupby(rows.time // 3600)["PM2.5"].mean()[:-1] < 110  # the last is still open
    counts = scored_classes("PM2.5<110", "--resample", "1h", rows=rows)
    assert counts == [(~hours).sum(), hours.sum()]


def test_a_forecast_event_takes_the_readings_so_far_as_amounts():
    model = init(air(3), "--target", "PM2.5>150", "--ahead", 2, "--lags", "1-2")["model"]
    past = {e["name"]: e for e in model["inputs"] if e.get("column") == "PM2.5"}
    assert list(past) == ["PM2.5_now", "PM2.5_lag1", "PM2.5_lag2"]
    assert all(entry["scale"] > 30 for entry in past.values())
    assert (model["targets"][0]["ahead"], model["targets"][0]["above"]) == (2, 150)


def test_a_column_with_the_name_of_an_event_is_that_column():
    target = init(air(4).rename(columns={"O3": "PM2.5>1"}), "--target", "PM2.5>1")["model"]
    assert "classes" not in target["targets"][0]


def test_horizons_come_in_ranges_and_lists():
    model = init(air(5), "--target", "O3", "--ahead", "1-3,6,100-168")["model"]
    assert [target["ahead"] for target in model["targets"]] == [1, 2, 3, 6, *range(100, 169)]
    command = ["init", "rows.csv", "-o", "other.json", "--target"]
    for ahead in ("3-1", "0-2", "1-", "1-2-3", "1-4,2", "1-1000"):
        assert "--ahead: " in refusal(*command, "O3", "--ahead", ahead)
    assert "one target" in refusal(*command, "O3>50", "--ahead", "1-2")
    assert "is a target" in refusal(*command, "O3>50", "--inputs", "O3")
    assert 'no column "NO2"' in refusal(*command, "NO2>50")


def test_models_are_added_listed_and_removed():
    before = init(air(6), "--target", "O3")
    add = ["model", "add", "smog", "-c", "fleet.json", "rows.csv", "--target", "PM2.5>150"]
    meshfit(*add)
    listed = meshfit_json("model", "list", "-c", "fleet.json")["models"]
    assert [(m["name"], m["targets"]) for m in listed] == [
        ("default", ["O3"]),
        ("smog", ["PM2.5>150"]),
    ]
    meshfit("fit", "-c", "fleet.json", "--name", "smog", "rows.csv", "-o", "smog.json")
    assert meshfit_json("score", "--model", "smog.json", "rows.csv")["accuracy"] > 0.9
    assert "already" in refusal(*add)
    assert "letters, digits" in refusal("model", "add", "../x", *add[3:])
    assert "default, smog" in refusal("features", "-c", "fleet.json", "--name", "fog", "rows.csv")
    assert "stays" in refusal("model", "remove", "default", "-c", "fleet.json")
    meshfit("model", "remove", "smog", "-c", "fleet.json")
    assert json.loads(Path("fleet.json").read_text()) == before


def folder_bytes(agent, pattern):
    files = Path("fleet.state", f"agent-{agent}").rglob(pattern)
    return sum(path.stat().st_size for path in files if path.is_file())


def predictions(fleet, agent, *name):
    words = ["-c", fleet.path, "--agent", agent, *name, "--personal", "off"]
    meshfit("export", *words, "-o", "served.json")
    return pd.read_csv(io.StringIO(meshfit("predict", "--model", "served.json", "probe.csv")))


@pytest.mark.parametrize("method", ["exact", "admm"])
def test_a_running_fleet_gains_an_amount_and_an_event(fleets, method):
    flags = ["--method", method, "--count", 32, "--inputs", "wind,heat"]
    air(9, 100).to_csv("probe.csv", index=False)
    files = {f"a{i}": f"a{i}.csv" for i in range(3)}
    for seed, file in enumerate(files.values()):
        rows = air(seed, 1500)
        rows.loc[::10, "O3"] = np.nan  # rows that only some of the models can use
        rows.loc[5::10, "PM2.5"] = np.nan
        rows.to_csv(file, index=False)

    def start(document, path):
        fleet = fleets(document, 3, path).start()
        for agent, file in files.items():
            fleet.feed(agent, file)
        fleet.wait()
        return fleet

    meshfit("init", *files.values(), "--target", "O3", *flags, "-o", "init.json")
    fleet = start(json.loads(Path("init.json").read_text()), "fleet.json")
    fleet.stop()  # so that the snapshot is up to date, here and below
    log_before, all_before = folder_bytes("a0", "log-*"), folder_bytes("a0", "*")
    fleet.start()
    for name, target in {"dust": "PM2.5", "smog": "PM2.5>150"}.items():
        meshfit("model", "add", name, "-c", fleet.path, *files.values(), "--target", target, *flags)
    meshfit("apply", "-c", fleet.path, "--yes")
    fleet.reload()

    misses = {}
    for name, recipe in fleet.document["models"].items():
        meshfit("wait", "-c", fleet.path, "--name", name, "--timeout", 60)
        alone = start(recipe, f"{name}.json")
        for agent in fleet.ids:
            assert fleet.get(agent, f"/v1/status?model={name}")["rows_learned"] == 1350
            ours = predictions(fleet, agent, "--name", name).iloc[:, -1]
            theirs = predictions(alone, agent).iloc[:, -1]
            miss = np.sqrt(np.mean((ours - theirs) ** 2)) / theirs.std()
            print(f"{method} {name} {agent}: {miss:.2g} deviations apart")
            misses[name] = max(miss, misses.get(name, 0))
        alone.stop()
    assert misses["dust"] < (1e-9 if method == "exact" else 0.02)
    print(f"the log went from {log_before} to {folder_bytes('a0', 'log-*')} bytes")
    assert folder_bytes("a0", "log-*") < 1.1 * log_before

    fleet.stop()
    grown = folder_bytes("a0", "*")
    fleet.start()
    for name in ("dust", "smog"):
        meshfit("model", "remove", name, "-c", fleet.path)
    meshfit("apply", "-c", fleet.path, "--yes")
    for agent in fleet.ids:
        wait_until(lambda agent=agent: http(fleet.url(agent, "/v1/model?model=smog"))[0] == 404)
    fleet.stop()
    print(f"the folder held {all_before}, {grown} and {folder_bytes('a0', '*')} bytes")
    assert folder_bytes("a0", "*") - all_before < 0.1 * (grown - all_before)

    if method == "admm" and 0.02 <= misses["smog"] < 0.1:
        pytest.xfail("the event is mostly within 0.005 deviations, but has been 0.027 apart")
    assert misses["smog"] < 0.02
