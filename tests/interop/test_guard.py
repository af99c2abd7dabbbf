"""One of five real agents gets a bad sensor, and the others must not notice in their errors."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import http, meshfit, meshfit_json, wait_until

HALF = 1000
INPUTS = ["temp", "flow", "tilt"]
MODEL = {
    "inputs": [
        {"name": "temp", "center": 20, "scale": 5},
        {"name": "flow", "center": 0.5, "scale": 0.3},
        {"name": "tilt"},
    ],
    "targets": [{"name": "y", "center": 10, "scale": 1.5}],
    "features": {"kind": "fourier", "count": 96, "seed": 1, "lengthscale": 2, "linear": True},
}


def sensor(seed, count, jump=0):
    rng = np.random.default_rng(seed)
    temp, flow, tilt = rng.normal(20, 5, count), rng.random(count), rng.normal(0, 1, count)
    truth = 9 + (temp - 20) / 5 + np.sin(3 * flow) + flow * tilt + jump * np.cos(3 * flow)
    noise = 0.15 * rng.normal(size=count)
    return pd.DataFrame({"temp": temp, "flow": flow, "tilt": tilt, "y": truth + noise})


def start(fleets, count=5, model=None, name="fleet.json", **learning):
    settings = {"method": "exact", "penalty": {"kind": "ridge", "lambda": 0.1}} | learning
    return fleets({"model": MODEL | (model or {}), "learning": settings}, count, name).start()


def post(fleet, agent, rows, path="/v1/rows"):
    status, body = http(fleet.url(agent, path), rows.to_csv(index=False).encode())
    assert status == 200, body
    return json.loads(body)


def healths(fleet):
    return [fleet.get(agent, "/v1/status")["health"] for agent in fleet.ids]


def rmse(fleet, agent, test, query=""):
    predictions = post(fleet, agent, test[INPUTS], f"/v1/predict{query}")["predictions"]
    return np.sqrt(np.mean((pd.DataFrame(predictions).y - test.y) ** 2))


def fit_rmse(fleet, parts, test):
    """That of an unguarded pooled fit."""
    pd.concat(parts).to_csv("pooled.csv", index=False)
    test.to_csv("test.csv", index=False)
    meshfit("fit", "-c", fleet.path, "pooled.csv", "-o", "pooled.json")
    return meshfit_json("score", "--model", "pooled.json", "test.csv")["rmse"]


def glitch(rows, chosen, size=60):
    return rows.assign(y=rows.y + size * chosen(np.arange(len(rows))))


FAULTS = {
    "stuck target": (lambda rows: rows.assign(y=10.5), "frozen"),
    "stuck target at ten times the rate": (
        lambda _: sensor(99, 10 * HALF).assign(y=10.5),
        "frozen",
    ),
    "all columns frozen": (lambda rows: rows.iloc[[0] * len(rows)], "frozen"),
    "wrong unit of the target": (lambda rows: rows.assign(y=1.8 * rows.y + 32), "quarantined"),
    "wrong unit of an input": (lambda rows: rows.assign(temp=1.8 * rows.temp + 32), "quarantined"),
    "swapped columns": (lambda rows: rows.assign(flow=rows.tilt, tilt=rows.flow), "quarantined"),
    "spikes": (lambda rows: glitch(rows, lambda i: i % 100 == 50), "spiking"),
    "a brief burst": (lambda rows: glitch(rows, lambda i: i < 25), "ok"),
}


@pytest.mark.parametrize(
    ("fault", "method"), [(fault, "exact") for fault in FAULTS] + [("swapped columns", "admm")]
)
def test_a_bad_sensor_is_named_and_harms_nobody(fleets, fault, method):
    spoil, word = FAULTS[fault]
    fleet = start(fleets, method=method)
    clean, test = [sensor(i, 2 * HALF) for i in range(5)], sensor(50, 2000)
    bad = spoil(clean[4][HALF:])
    for agent, rows in zip(fleet.ids, clean, strict=True):
        post(fleet, agent, rows[:HALF] if agent == "a4" else rows)
    post(fleet, "a4", bad[:200])
    fleet.wait()
    assert healths(fleet) == ["ok"] * 4 + [word]

    assert post(fleet, "a4", bad[200:])["accepted"] == len(bad) - 200
    fleet.wait()
    assert fleet.get("a0", "/v1/model")["rows"] == 9 * HALF + len(bad)
    limit = 1.1 * fit_rmse(fleet, clean, test)
    errors = [rmse(fleet, agent, test) for agent in fleet.ids[:4]]
    print(f"{fault}: {max(errors) / limit * 1.1:.3f} of a clean run")
    assert max(errors) < limit
    assert [fleet.get(agent, "/v1/status")["withheld"] for agent in fleet.ids[:4]] == [0] * 4
    wait_until(lambda: fleet.get(None, "/v1/status")["agents"][4]["health"] == word)


def test_a_sensor_that_differs_from_its_first_row_is_no_fault(fleets):
    fleet = start(fleets, 3)
    for i, agent in enumerate(fleet.ids):
        rows = sensor(i, HALF)
        post(fleet, agent, rows.assign(y=rows.y * (2 if i == 2 else 1)))
        fleet.wait()
    assert healths(fleet) == ["ok"] * 3
    assert fleet.get("a2", "/v1/withheld")["withheld"] == 0


@pytest.mark.parametrize("idle_noise", [0, 0.01])
def test_a_machine_that_starts_after_a_long_rest_is_no_fault(fleets, idle_noise):
    fleet = start(fleets, 3)
    for i, agent in enumerate(fleet.ids[:2]):
        post(fleet, agent, sensor(i, HALF))
    idle, working = sensor(2, HALF), sensor(3, HALF)
    post(fleet, "a2", idle.assign(flow=idle.flow / 100, y=7 + idle_noise * idle.tilt))
    post(fleet, "a2", working[working.flow > 0.3])
    fleet.wait()
    assert healths(fleet) == ["ok"] * 3
    assert fleet.get("a2", "/v1/status")["withheld"] < 20


def test_history_loaded_in_turn_shows_the_errors_that_are_made_now(fleets):
    fleet = start(fleets, 3)
    for i, agent in enumerate(fleet.ids):
        rows = sensor(i, 3 * HALF)
        post(fleet, agent, rows.assign(temp=rows.temp + 30 * i))
        fleet.wait()
    assert healths(fleet) == ["ok"] * 3
    assert max(fleet.get(agent, "/v1/status")["rmse"] for agent in fleet.ids) < 3 * 0.15


def test_a_mended_sensor_is_readmitted_and_a_moved_one_released(fleets):
    fleet = start(fleets, 3)
    for i, agent in enumerate(fleet.ids):
        post(fleet, agent, sensor(i, HALF))
    moved = sensor(7, 300, jump=5)
    post(fleet, "a2", moved)
    fleet.wait()
    assert healths(fleet)[2] == "quarantined"
    (answer,) = post(fleet, "a2", moved[:1], "/v1/predict?trust=true")["predictions"]
    assert answer["trust"] == "quarantined"
    shown = meshfit_json("withheld", "-c", fleet.path, "--agent", "a2")
    assert shown["latest"][-1]["targets"]["y"] == moved.y.iloc[-1]
    assert 280 < shown["withheld"] <= 300
    assert "pending" in meshfit("withheld", "-c", fleet.path, "--agent", "a2")

    post(fleet, "a2", sensor(8, 200))
    fleet.wait()
    assert healths(fleet) == ["ok"] * 3

    meshfit("release", "-c", fleet.path, "--agent", "a2", "--yes")
    fleet.wait()
    everything, test = [sensor(i, HALF) for i in range(3)] + [moved, sensor(8, 200)], sensor(9, 500)
    assert rmse(fleet, "a0", test) == pytest.approx(fit_rmse(fleet, everything, test), rel=1e-8)

    # The verdicts are in the log, so they hold with no peer in sight, and through a rebuild.
    before = fleet.get("a2", "/v1/model")["coefficients"]
    fleet.stop(*fleet.ids, how=signal.SIGKILL)
    fleet.start("a2")
    wait_until(lambda: fleet.get("a2", "/v1/status")["rows_learned"] == HALF + 500)
    assert fleet.get("a2", "/v1/status")["withheld"] == 0
    fleet.start("a0", "a1")
    fleet.document["learning"]["hac_lags"] = 2
    fleet.save()
    meshfit("rebuild", "-c", fleet.path, "--yes")
    fleet.wait()
    np.testing.assert_allclose(fleet.get("a0", "/v1/model")["coefficients"], before, atol=1e-7)


@pytest.mark.parametrize("method", ["exact", "admm"])
def test_a_change_that_the_whole_fleet_sees_is_learned(fleets, method):
    life, test = 200, sensor(50, 1000, jump=3)
    errors = {}
    for guard in (True, False):
        fleet = start(
            fleets, name=f"{guard}.json", guard=guard, method=method, half_life={"rows": life}
        )
        for i, agent in enumerate(fleet.ids):
            post(fleet, agent, sensor(i, HALF))
        errors[guard] = []
        for step in range(5):
            for i, agent in enumerate(fleet.ids):
                post(fleet, agent, sensor(100 + 5 * step + i, life, jump=3))
            fleet.wait()
            errors[guard].append(rmse(fleet, "a0", test, "?personal=false"))
        assert healths(fleet) == ["ok" if guard else None] * 5
        fleet.stop()
    print(f"{method}: guarded {np.round(errors[True], 3)}, unguarded {np.round(errors[False], 3)}")
    assert errors[False][-1] < errors[False][0] / 3
    assert np.all(np.array(errors[True][1:]) < errors[False][:-1])


@pytest.mark.parametrize("column", INPUTS)
def test_faults_are_named_without_a_target(fleets, column):
    fleet = start(fleets, 3)
    for i, agent in enumerate(fleet.ids):
        post(fleet, agent, sensor(i, HALF).assign(y=np.nan))
    later = sensor(7, 200).assign(y=np.nan)
    post(fleet, "a0", later)
    post(fleet, "a1", later.assign(**{column: later[column][0]}))
    post(fleet, "a2", later.assign(**{column: 3 * later[column]}))
    wait_until(lambda: healths(fleet) == ["ok", "frozen", "shifted"])
    assert column in fleet.get("a2", "/v1/status")["health_reason"]
    assert b'meshfit_health{health="frozen"} 1' in http(fleet.url("a1", "/metrics"))[1]


def test_one_bad_series_leaves_the_others_alone(fleets):
    fleet = start(fleets, 1, {"series": {"column": "device"}})
    parts = [sensor(i, HALF).assign(device=name) for i, name in enumerate(["n", "e", 's"w'])]
    parts[2].loc[700:, "y"] += 5
    post(fleet, "a0", pd.concat(parts).sort_index(kind="stable"))
    fleet.wait()
    status = fleet.get("a0", "/v1/status")
    assert [(s["series"], s["health"]) for s in status["unwell_series"]] == [('s"w', "quarantined")]
    assert status["withheld"] == 300
    asked = pd.concat(part[:1] for part in parts)
    answers = post(fleet, "a0", asked, "/v1/predict?trust=true")["predictions"]
    assert [answer["trust"] == "quarantined" for answer in answers] == [False, False, True]


@pytest.mark.parametrize("fault", [0, 20])
def test_history_of_one_series_does_not_make_another_look_faulty(fleets, fault):
    def device(seed, count, name, gain):
        rows = sensor(seed, count)
        return rows.assign(y=gain * rows.y, device=name)

    fleet = start(fleets, 1, {"series": {"column": "device"}})
    post(fleet, "a0", device(0, HALF, "first", 1))
    post(fleet, "a0", device(1, HALF, "second", 1.4))
    live = [device(2, 300, "first", 1), device(3, 300, "second", 1.4)]
    live[0].y += fault
    post(fleet, "a0", pd.concat(live).sort_index(kind="stable"))
    fleet.wait()
    status = fleet.get("a0", "/v1/status")
    assert [s["series"] for s in status["unwell_series"]] == (["first"] if fault else [])
    assert status["withheld"] == pytest.approx(300 if fault else 0, abs=10)


def test_rows_are_not_withheld_for_long_in_silence(fleets):
    fleet = start(fleets, 2)
    post(fleet, "a0", sensor(0, HALF))
    # Ten bad rows raise a doubt, and every second one after them keeps it where it is.
    rows = glitch(sensor(1, HALF + 200), lambda i: (i >= HALF) & ((i < HALF + 10) | (i % 2 == 0)))
    post(fleet, "a1", rows)
    fleet.wait()
    assert healths(fleet) == ["ok", "quarantined"]


@pytest.mark.parametrize("stuck", [0, 14.5])
def test_a_long_freeze_is_not_learned_and_leaves_the_guard_awake(fleets, stuck):
    fleet = start(fleets, 2)
    post(fleet, "a0", sensor(0, HALF))
    clean = sensor(1, HALF)
    clean.loc[0, "y"] = 15
    post(fleet, "a1", pd.concat([clean, sensor(2, 3 * HALF).assign(y=stuck), sensor(3, 200)]))
    fleet.wait()
    assert healths(fleet) == ["ok", "ok"]
    assert fleet.get("a1", "/v1/status")["withheld"] >= 3 * HALF - 6
    post(fleet, "a1", sensor(4, 200, jump=5))
    fleet.wait()
    assert healths(fleet) == ["ok", "quarantined"]


def test_a_plant_that_stops_every_night_is_no_fault(fleets):
    fleet = start(fleets, 1)
    night = pd.DataFrame(0.0, index=range(200), columns=[*INPUTS, "y"]).assign(y=np.nan)
    for day in range(3):
        post(fleet, "a0", pd.concat([sensor(day, 400).assign(y=np.nan), night]))
    post(fleet, "a0", night[:1].assign(y=5))
    fleet.wait()
    assert healths(fleet) == ["ok"]


def test_the_first_rows_in_a_wrong_unit_do_not_vouch_for_the_rest(fleets):
    fleet = start(fleets, 3, penalty={"kind": "ridge", "lambda": 0.001})
    for i, agent in enumerate(fleet.ids):
        rows = sensor(i, HALF + 200)
        # So weak an effect that Kelvin gives large errors, but no wild ones.
        rows.y -= 0.975 * (rows.temp - 20) / 5
        rows.loc[HALF:, "temp"] += 273.15 * (agent == "a2")
        post(fleet, agent, rows[: HALF + 20])
        fleet.wait()
        post(fleet, agent, rows[HALF + 20 :])
    fleet.wait()
    assert healths(fleet) == ["ok", "ok", "quarantined"]
    assert fleet.get("a2", "/v1/status")["withheld"] == 200


def test_an_input_that_leaps_stays_named_though_the_target_hardly_needs_it(fleets):
    fleet = start(fleets, 1, {"features": {"kind": "linear"}})
    rows = sensor(0, 2 * HALF)
    rows.y -= (rows.temp - 20) / 5
    rows.loc[HALF:, "temp"] += 70
    post(fleet, "a0", rows)
    fleet.wait()
    assert healths(fleet) == ["shifted"]


@pytest.mark.parametrize("outside", ["reject", "missing"])
def test_a_unit_that_takes_readings_out_of_range_is_named(fleets, outside):
    target = MODEL["targets"][0] | {"min": -100, "max": 100, "outside": outside}
    fleet = start(fleets, 2, {"targets": [target]})
    rows = sensor(0, HALF + 200)
    post(fleet, "a0", rows.assign(y=rows.y * np.where(rows.index % 100 == 50, 1000, 1)))
    post(fleet, "a1", rows.assign(y=rows.y * np.where(rows.index >= HALF, 1000, 1)))
    fleet.wait()
    wait_until(lambda: healths(fleet) == ["ok", "invalid"])
    assert b'meshfit_health{health="invalid"} 1' in http(fleet.url("a1", "/metrics"))[1]
    assert "y keeps reading outside" in fleet.get("a1", "/v1/status")["health_reason"]
    wait_until(lambda: fleet.get(None, "/v1/status")["agents"][1]["health"] == "invalid")
    fleet.wait()

    def trust(agent, path="/v1/predict?trust=true"):
        return post(fleet, agent, rows[INPUTS][:1], path)["predictions"][0]["trust"]

    assert [trust(agent) for agent in fleet.ids] == ["ok", "invalid"]
    assert trust("a1", "/v1/rows?predict=true&trust=true") == "invalid"
    post(fleet, "a1", sensor(1, 120))
    fleet.wait()
    assert healths(fleet) == ["ok", "ok"]
    assert trust("a1") == "ok"


def test_a_change_of_the_whole_fleet_does_not_excuse_later_spikes(fleets):
    fleet = start(fleets, 3, half_life={"rows": 300})
    for i, agent in enumerate(fleet.ids):
        later = glitch(sensor(10 + i, 2 * HALF, jump=3), lambda k, i=i: (k % 100 == 99) & (i == 0))
        post(fleet, agent, pd.concat([sensor(i, 600), later]))
    fleet.wait()
    assert healths(fleet) == ["spiking", "ok", "ok"]
    assert rmse(fleet, "a1", sensor(9, 500, jump=3), "?personal=false") < 0.2


def test_withheld_rows_are_still_counted_after_the_guard_was_off(fleets):
    fleet = start(fleets, 1)
    post(fleet, "a0", glitch(sensor(0, HALF), lambda i: i == 700))
    fleet.wait()
    for guard in (False, True):
        fleet.stop()
        fleet.document["learning"]["guard"] = guard
        fleet.save()
        fleet.start("a0")
    wait_until(lambda: fleet.get("a0", "/v1/withheld")["withheld"] == 1)


def test_init_turns_the_guard_on_where_it_can():
    Path("rows.csv").write_text(sensor(0, 300).to_csv(index=False))
    cases = {(): True, ("--guard", "off"): False}
    cases |= {("--guard", "on"): True, ("--method", "consensus"): False}
    for i, (flags, expected) in enumerate(cases.items()):
        meshfit("init", "rows.csv", "--target", "y", "--count", 8, *flags, "-o", f"{i}.json")
        learning = json.loads(Path(f"{i}.json").read_text())["learning"]
        assert learning.get("guard", learning.get("method") != "consensus") == expected, flags


def test_run_says_what_was_withheld():
    files = [f"{i}.csv" for i in range(3)]
    for i, file in enumerate(files):
        # A larger one would be far off for `init` already, and never reach the guard.
        rows = glitch(sensor(i, HALF), lambda row, i=i: (row == 700) & (i == 0), size=5)
        rows.to_csv(file, index=False)
    sensor(9, 200).to_csv("test.csv", index=False)
    flags = ["--target", "y", "--count", 32, "--test", "test.csv"]
    answer = meshfit_json("run", *files, *flags)
    assert answer["rmse"]["fleet"] < 0.2
    assert any("withheld 1 rows" in warning for warning in answer["warnings"])


def test_a_storm_in_a_known_long_tail_is_learned_and_a_glitch_beyond_it_is_not(fleets):
    inputs = [*MODEL["inputs"][:2], {"name": "tilt", "reach": [-4, 10]}]
    fleet = start(fleets, 1, {"inputs": inputs})
    rows = sensor(0, HALF)
    rows.loc[[600, 800], ["tilt", "y"]] = [[8, 1], [-30, 19]]
    post(fleet, "a0", rows)
    fleet.wait()
    assert [row["inputs"]["tilt"] for row in fleet.get("a0", "/v1/withheld")["latest"]] == [-30]
