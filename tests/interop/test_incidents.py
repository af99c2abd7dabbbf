"""Lasting faults of one site among five, and the alarms that they raise."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from support.fleet import http, meshfit, meshfit_json, wait_until
from support.live import alarms

ROWS, ONSET = 3000, 1200
START_S = 1_700_000_000


def weather(rng, count, memory=0.95):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=count))


def site(seed, count, kind):
    rng = np.random.default_rng(seed)
    hours = np.arange(count)
    temp = 10 + 8 * weather(rng, count)
    if kind == "turbine":
        x = 6.4 * np.hypot(weather(rng, count), weather(rng, count))
        y = 3600 / (1 + np.exp(9 - x)) + 50 * rng.normal(size=count)
    elif kind == "solar":
        sky = np.clip(0.7 + 0.3 * weather(rng, count), 0.1, 1)
        x = 1000 * sky * np.maximum(np.sin(hours * np.pi / 12) - 0.2, 0)
        y = x * (1 - 0.004 * temp) * (1 + 0.05 * rng.normal(size=count))
    else:
        x = 80 * np.exp(0.7 * weather(rng, count))
        y = x * (0.7 - 0.005 * temp) * np.exp(0.2 * rng.normal(size=count))
    return pd.DataFrame({"time": START_S + 3600 * hours, "x": x, "temp": temp, "y": y}).round(2)


def start(fleets, rows, count=5, name="fleet.json", model=None, **keys):
    def column(name):
        return {"name": name, "center": rows[name].mean(), "scale": rows[name].std()}

    spec = {
        "inputs": [column("x"), column("temp")],
        "targets": [column("y")],
        "time": {"columns": ["time"]},
        "features": {"kind": "fourier", "count": 48, "seed": 1, "lengthscale": 1, "linear": True},
    }
    learning = {"method": "exact", "guard": True, "penalty": {"kind": "ridge", "lambda": 0.1}}
    document = {"model": spec | (model or {}), "learning": learning} | keys
    return fleets(document, count, name).start()


def post(fleet, agent, rows, path="/v1/rows"):
    status, body = http(fleet.url(agent, path), rows.to_csv(index=False).encode())
    assert status == 200, body
    return json.loads(body)


def rmse(fleet, agent, rows, query=""):
    answers = post(fleet, agent, rows.drop(columns="y"), f"/v1/predict{query}")["predictions"]
    return np.sqrt(np.mean((pd.DataFrame(answers).y.to_numpy() - rows.y) ** 2))


def pooled_rmse(fleet, parts, test):
    pd.concat(parts).to_csv("pooled.csv", index=False)
    test.to_csv("test.csv", index=False)
    meshfit("fit", "-c", fleet.path, "pooled.csv", "-o", "pooled.json")
    return meshfit_json("score", "--model", "pooled.json", "test.csv")["rmse"]


def later(rows):
    """The same rows at a time when no recent errors apply."""
    return rows.assign(time=rows.time + 10**8)


def spoiled(rows, change, first=ONSET):
    return rows.assign(y=rows.y.where(rows.index < first, change(rows.y)))


def healths(fleet):
    return [fleet.get(agent, "/v1/status")["health"] for agent in fleet.ids]


@pytest.mark.parametrize(
    ("kind", "gain", "word"),
    [("solar", 10, "quarantined"), ("air", 0, "frozen"), ("turbine", 0.85, "quarantined")],
)
def test_a_lasting_fault_stays_in_alarm_and_harms_nobody(fleets, kind, gain, word):
    clean, test = [site(i, ROWS, kind) for i in range(5)], later(site(9, 1000, kind))
    fleet = start(fleets, clean[0])
    for agent, rows in zip(fleet.ids[:4], clean, strict=False):
        post(fleet, agent, rows)
    raised = alarms(fleet, "a4", spoiled(clean[4], lambda y: gain * y))
    fleet.wait()
    ratio = rmse(fleet, "a0", test) / pooled_rmse(fleet, clean, test)
    print(f"{kind}: in alarm for {raised[ONSET:].mean():.1%}, RMSE {ratio:.3f} of a clean run")
    assert raised[:ONSET].mean() < 0.05
    assert raised[ONSET:].mean() > 0.8
    assert healths(fleet) == ["ok"] * 4 + [word]
    assert ratio < 1.1


def test_a_small_change_of_all_does_not_free_a_sensor_that_reads_tenfold(fleets):
    clean = [spoiled(site(i, ROWS, "turbine"), lambda y: y + 250, 2000) for i in range(5)]
    test = later(site(9, 1000, "turbine"))
    test.y += 250
    fleet = start(fleets, clean[0])
    parts = [*clean[:4], spoiled(clean[4], lambda y: 10 * y)]
    for first in range(0, ROWS, 500):
        for agent, rows in zip(fleet.ids, parts, strict=True):
            post(fleet, agent, rows[first : first + 500])
    fleet.wait()
    assert healths(fleet) == ["ok"] * 4 + ["quarantined"]
    assert [fleet.get(agent, "/v1/status")["withheld"] for agent in fleet.ids[:4]] == [0] * 4
    assert rmse(fleet, "a0", test) < 1.1 * pooled_rmse(fleet, clean, test)


def test_a_renewal_is_not_shaped_by_a_sensor_in_quarantine(fleets):
    parts = [site(seed, 2000, "turbine") for seed in range(3)]
    pd.concat(parts).to_csv("sample.csv", index=False)
    meshfit("init", "sample.csv", "--target", "y", "--features", "linear", "-o", "made.json")
    made = json.loads(Path("made.json").read_text())
    fleet = fleets({key: made[key] for key in ("model", "learning")}, 3).start()
    parts[1] = parts[1].assign(y=parts[1].y * np.where(parts[1].index < ONSET, 1, 10))
    for agent, rows in zip(fleet.ids, parts, strict=True):
        post(fleet, agent, rows)
    wait_until(lambda: fleet.get("a1", "/v1/status")["health"] == "quarantined")
    fleet.wait()
    meshfit("retune", "-c", fleet.path)
    last = fleet.get("a0", "/v1/status")["renewal"]["last"]
    assert last["rows"] == pytest.approx(4000 + ONSET, abs=40)
    target = fleet.get("a0", "/v1/recipe")["model"]["targets"][0]
    assert target["scale"] == pytest.approx(parts[0].y.std(), rel=0.2)


def test_leaves_that_change_together_behind_a_hub_are_learned(fleets):
    parts = [spoiled(site(i, 2000, "turbine"), lambda y: 1.5 * y) for i in range(4)]
    fleet = start(fleets, parts[0], topology={"graph": "star"})
    for agent, rows in zip(fleet.ids[1:], parts, strict=True):
        post(fleet, agent, rows)
    fleet.wait()
    assert healths(fleet) == ["ok"] * 5
    assert [fleet.get(agent, "/v1/status")["withheld"] for agent in fleet.ids] == [0] * 5
    incidents = fleet.get(None, "/v1/incidents")["incidents"]
    assert sorted(i["agent"] for i in incidents if i["outcome"] == "shared") == fleet.ids[1:]


def test_a_site_that_really_changes_serves_its_own_level_and_a_release_learns_all(fleets):
    """More rows are withheld than the guard itself keeps."""
    count = 250_000
    parts = [site(0, ROWS, "turbine"), spoiled(site(1, count, "turbine"), lambda y: y + 600)]
    fleet = start(fleets, parts[0], 2)
    post(fleet, "a0", parts[0])
    post(fleet, "a1", parts[1][:-50])
    fleet.wait()
    shown = fleet.get("a1", "/v1/withheld")
    assert shown["kept"] < shown["withheld"]
    assert rmse(fleet, "a1", parts[1][-50:-40]) < 200
    (answer,) = post(fleet, "a1", parts[1][-1:], "/v1/predict?trust=true")["predictions"]
    assert answer["trust"] == "quarantined"

    meshfit("release", "-c", fleet.path, "--agent", "a1", "--yes")
    fleet.wait()
    assert healths(fleet) == ["ok", "ok"]
    assert fleet.get("a1", "/v1/status")["withheld"] == 0
    assert fleet.get("a1", "/v1/incidents")["incidents"][0]["outcome"] == "released"


def test_incidents_have_the_rows_own_times_and_survive_restarts(fleets):
    rows = site(0, ROWS, "turbine")
    rows.loc[800:1199, "y"] -= 500
    rows.loc[2000:, "temp"] = np.nan
    fleet = start(fleets, rows, 1)
    raised = alarms(fleet, "a0", rows)
    assert raised[820:1200].all()
    assert raised[2200:].all()
    assert not raised[1300:2000].any()
    fleet.wait()
    lacking, low = before = fleet.get(None, "/v1/incidents")["incidents"]
    assert (lacking["column"], lacking["health"], lacking["end"]) == ("temp", "invalid", None)
    assert lacking["start"] == rows.time[2000]
    assert (low["column"], low["direction"], low["outcome"]) == ("y", "low", "recovered")
    assert low["size"] == pytest.approx(500, rel=0.15)
    assert low["start"] == pytest.approx(rows.time[800], abs=3 * 3600)
    assert rows.time[1200] < low["end"] < rows.time[1300]
    assert b'health="invalid",column="temp"}' in http(fleet.url(None, "/metrics"))[1]

    for how in (signal.SIGKILL, signal.SIGTERM):
        fleet.stop(how=how)
        fleet.start()
        wait_until(lambda: fleet.get(None, "/v1/incidents")["incidents"] == before)


def test_alarms_do_not_depend_on_how_rows_are_cut_into_requests(fleets):
    rows = site(0, 1500, "turbine")
    rows.loc[600:900, "y"] *= 2
    rows.loc[::7, "y"] = np.nan
    raised = []
    for step in (1500, 37):
        fleet = start(fleets, rows, 1, f"{step}.json")
        parts = [alarms(fleet, "a0", rows[i : i + step]) for i in range(0, len(rows), step)]
        raised.append(np.concatenate(parts))
    assert raised[0].sum() > 250
    np.testing.assert_array_equal(*raised)


def test_a_lower_rate_of_false_alarms_lets_a_small_change_pass(fleets):
    rows = spoiled(site(0, 1600, "turbine"), lambda y: y + 150)
    shares = []
    for rate in (0.01, 1e-6):
        learning = {"guard": True, "false_alarms": rate}
        fleet = start(fleets, rows, 1, f"{rate}.json", learning=learning)
        shares.append(alarms(fleet, "a0", rows)[ONSET:].mean())
    assert shares[0] > 0.8
    assert shares[1] == 0


def test_incidents_are_published_on_mqtt(subscribed):
    fleet, broker = subscribed(topics=["#"], publish="out")
    broker.collect("out/incidents")
    x = np.random.default_rng(0).normal(size=(2, 900))
    rows = pd.DataFrame({"x": x[0], "y": 2 * x[0] + 0.1 * x[1]})
    post(fleet, "a0", spoiled(rows, lambda y: y + 1, 500)[:700])
    (begun,) = map(json.loads, broker.read("out/incidents", 1))
    post(fleet, "a0", rows[700:])
    (ended,) = map(json.loads, broker.read("out/incidents", 1))
    assert (begun["agent"], begun["column"], begun["end"]) == ("a0", "y", None)
    assert (ended["start"], ended["outcome"]) == (begun["start"], "recovered")
    assert fleet.get("a0", "/v1/status")["mqtt"]["messages"] == 0


def test_a_new_version_does_not_tell_past_incidents_again(subscribed):
    fleet, broker = subscribed(topics=["#"], publish="out")
    broker.collect("out/incidents")
    x = np.random.default_rng(0).normal(size=(2, 1400))
    rows = pd.DataFrame({"x": x[0], "y": 2 * x[0] + 0.1 * x[1]})
    post(fleet, "a0", spoiled(rows, lambda y: y + 1, 500)[:700])
    broker.read("out/incidents", 1)
    post(fleet, "a0", rows[700:1200])
    (ended,) = map(json.loads, broker.read("out/incidents", 1))
    meshfit("rebuild", "-c", fleet.path, "--yes")
    post(fleet, "a0", spoiled(rows, lambda y: y - 1, 1200)[1200:])
    (following,) = map(json.loads, broker.read("out/incidents", 1))
    assert following["start"] > ended["start"]
    assert (following["direction"], following["end"]) == ("low", None)
