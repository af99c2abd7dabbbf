"""A verdict on a sensor holds for every model of an agent, and for every later version."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import http, meshfit, meshfit_json, wait_until

ROWS, ONSET = 2400, 1200
SMOG = "dust>150"


def station(seed, count=ROWS):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(count, 3)), columns=["wind", "heat", "sun"])
    rows.insert(0, "time", 1_700_000_000 + 3600 * np.arange(count))
    rows["dust"] = 140 - 25 * rows.wind + 3 * rng.normal(size=count)
    rows["ozone"] = 50 + 10 * rows.sun + rng.normal(size=count)
    return rows.round(2)


def spoiled(rows, gain, first=ONSET, end=np.inf):
    return rows.assign(
        dust=rows.dust * np.where((rows.index >= first) & (rows.index < end), gain, 1)
    )


def start(fleets, models, *flags, **sections):
    """`models` gives each one's target and inputs, the default's first."""
    station(9).to_csv("sample.csv", index=False)
    for name, (target, inputs) in models.items():
        words = ["sample.csv", "--target", target, "--inputs", inputs, "--features", "linear"]
        if name == "default":
            meshfit("init", *words, *flags, "-o", "made.json")
        else:
            meshfit("model", "add", name, "-c", "made.json", *words, *flags)
    return fleets(json.loads(Path("made.json").read_text()) | sections, 3).start()


def post(fleet, agent, rows, path="/v1/rows", step=ROWS):
    for first in range(0, len(rows), step):
        text = rows[first : first + step].to_csv(index=False)
        code, body = http(fleet.url(agent, path), text.encode())
        assert code == 200, body
    return json.loads(body)


def status(fleet, name="default", agent="a2"):
    return fleet.get(agent, f"/v1/status?model={name}")


def answers(fleet, rows, name="default"):
    path = f"/v1/predict?model={name}&personal=false"
    return pd.DataFrame(
        post(fleet, "a0", rows[["time", "wind", "heat", "sun"]], path)["predictions"]
    )


def smog_accuracy(fleet, name):
    test = station(8)
    return np.mean((answers(fleet, test, name)[f"{SMOG}_p_true"] > 0.5) == (test.dust > 150))


@pytest.mark.parametrize(
    ("amount", "event", "method", "step"),
    [("default", "smog", "admm", ROWS), ("level", "default", "exact", 50)],
)
def test_what_one_model_keeps_out_stays_out_of_those_that_use_the_column(
    fleets, amount, event, method, step
):
    models = {"default": None, amount: ("dust", "wind,heat"), event: (SMOG, "wind,heat")}
    fleet = start(fleets, models | {"apart": ("ozone", "sun,heat")}, "--method", method)
    for seed, agent in enumerate(fleet.ids):
        post(fleet, agent, spoiled(station(seed), 10 if agent == "a2" else 1), step=step)
    fleet.wait()
    for _ in range(2):
        assert [status(fleet, name)["health"] for name in (amount, event)] == ["quarantined"] * 2
        assert status(fleet, event)["withheld"] == ROWS - ONSET
        assert (status(fleet, "apart")["health"], status(fleet, "apart")["withheld"]) == ("ok", 0)
        assert smog_accuracy(fleet, event) > 0.94
        fleet.stop("a2", how=signal.SIGKILL)
        fleet.start("a2").wait()

    meshfit("release", "-c", fleet.path, "--agent", "a2", "--yes")
    fleet.wait()
    for name in (amount, event):
        assert (status(fleet, name)["health"], status(fleet, name)["withheld"]) == ("ok", 0)


def test_a_fault_that_has_ended_stays_out_of_a_model_that_is_added_later(fleets):
    """The rows have no times, and come in one request."""
    station(9).drop(columns="time").to_csv("sample.csv", index=False)
    flags = ["sample.csv", "--inputs", "wind,heat", "--features", "linear"]
    meshfit("init", *flags, "--target", "dust", "-o", "made.json")
    fleet = fleets(json.loads(Path("made.json").read_text()), 3).start()
    for seed, agent in enumerate(fleet.ids):
        rows = spoiled(station(seed), 10 if agent == "a2" else 1, end=ONSET + 500)
        post(fleet, agent, rows.drop(columns="time"))
    fleet.wait()
    meshfit("model", "add", "smog", "-c", fleet.path, *flags, "--target", SMOG)
    meshfit("apply", "-c", fleet.path)
    fleet.wait()
    assert status(fleet, "smog")["health"] == "ok"
    assert 500 <= status(fleet, "smog")["withheld"] == status(fleet)["withheld"] < 700


def test_a_change_that_the_fleet_shares_returns_to_every_model(fleets):
    fleet = start(fleets, {"default": ("dust", "wind,heat"), "smog": (SMOG, "wind,heat")})
    post(fleet, "a0", station(0)[:ONSET])
    post(fleet, "a1", station(1)[:ONSET])
    post(fleet, "a2", spoiled(station(2), 1.5))
    wait_until(lambda: status(fleet, "smog")["withheld"] > 1000)
    post(fleet, "a0", spoiled(station(0), 1.5)[ONSET:])
    post(fleet, "a1", spoiled(station(1), 1.5)[ONSET:])
    fleet.wait()
    for agent in fleet.ids:
        shown = status(fleet, "smog", agent)
        assert (shown["health"], shown["withheld"]) == ("ok", 0)


def outgrow_the_log(fleet, rows):
    post(fleet, "a2", rows, step=200)
    fleet.wait()
    fleet.stop("a2")  # which trims the log
    fleet.start("a2")


def rebuild(fleet, inputs):
    """A version with other scales and columns."""
    station(7, 300).to_csv("sample.csv", index=False)
    words = ["sample.csv", "--target", "dust", "--inputs", inputs, "--features", "linear"]
    meshfit("init", *words, "-o", f"{inputs}.json")
    fleet.document["model"] = json.loads(Path(f"{inputs}.json").read_text())["model"]
    fleet.save()
    meshfit("rebuild", "-c", fleet.path, "--yes")
    fleet.wait()


def dust_error(fleet):
    test = station(8)
    return np.sqrt(np.mean((answers(fleet, test).dust - test.dust) ** 2))


@pytest.fixture
def short_logs(fleets):
    fleet = start(fleets, {"default": ("dust", "wind,heat")}, storage={"keep_bytes": 60000})
    post(fleet, "a0", station(0, 1000))
    post(fleet, "a1", station(1, 1000))
    return fleet


@pytest.mark.parametrize("ending", ["recovered", "released"])
def test_a_fault_that_is_older_than_the_kept_log_outlasts_new_versions(short_logs, ending):
    fleet = short_logs
    rows = spoiled(station(2, 8000), 1.3, end=7000)
    outgrow_the_log(fleet, rows[:5000])
    (begun,) = fleet.get("a2", "/v1/incidents")["incidents"]
    for inputs, first in (("sun,heat,wind", 5000), ("wind,sun", 6000)):
        rebuild(fleet, inputs)
        assert status(fleet)["rows"] < 3000
        outgrow_the_log(fleet, rows[first : first + 1000])
        shown = status(fleet)
        assert (shown["health"], shown["withheld"]) == ("quarantined", shown["rows"])
        assert dust_error(fleet) < 3.3
    (still,) = fleet.get("a2", "/v1/incidents")["incidents"]
    assert (still["start"], still["column"], still["end"]) == (begun["start"], "dust", None)

    if ending == "released":
        meshfit("release", "-c", fleet.path, "--agent", "a2", "--yes")
    else:
        post(fleet, "a2", rows[7000:])
    fleet.wait()
    after = status(fleet)
    assert after["health"] == "ok"
    assert after["rows"] - after["withheld"] > (850 if ending == "recovered" else shown["rows"] - 1)
    assert fleet.get("a2", "/v1/incidents")["incidents"][0]["outcome"] == ending


def test_a_renewal_neither_frees_nor_is_shaped_by_a_fault_older_than_the_kept_log(short_logs):
    fleet = short_logs
    outgrow_the_log(fleet, spoiled(station(2, 5000), 1.3))
    report = meshfit_json("retune", "-c", fleet.path, "--features", "auto", "--count", 16)
    fleet.wait()
    assert (report["outcome"], report["agents"]) == ("renewed", 2)
    shown = status(fleet)
    assert (shown["health"], shown["withheld"]) == ("quarantined", shown["rows"])
    assert dust_error(fleet) < 4  # the noise is 3


def test_a_fault_of_one_series_bars_no_other(fleets):
    station(9).assign(unit=np.resize(["p", "q"], ROWS)).to_csv("sample.csv", index=False)
    flags = ["sample.csv", "--inputs", "wind,heat", "--features", "linear", "--series", "unit"]
    meshfit("init", *flags, "--target", "dust", "-o", "made.json")
    meshfit("model", "add", "smog", "-c", "made.json", *flags, "--target", SMOG)
    fleet = fleets(json.loads(Path("made.json").read_text()), 1).start()
    parts = [station(0), station(1), spoiled(station(2), 10)]
    rows = pd.concat(part.assign(unit=unit) for unit, part in zip("pqr", parts, strict=True))
    post(fleet, "a0", rows.sort_values("time", kind="stable"), step=500)
    fleet.wait()
    shown = fleet.get("a0", "/v1/withheld?model=smog")
    assert shown["withheld"] == ROWS - ONSET
    assert {(row["series"], row["verdict"]) for row in shown["latest"]} == {("r", "barred")}


def test_a_kept_log_that_starts_within_an_old_fault_does_not_make_it_the_normal(short_logs):
    fleet = short_logs
    outgrow_the_log(fleet, spoiled(station(2, 5000), 1.3, end=4400))
    rebuild(fleet, "sun,heat,wind")
    shown = status(fleet)
    assert 900 < shown["rows"] < 3000
    assert shown["health"] == "ok"
    assert 450 < shown["rows"] - shown["withheld"] <= 600
    assert dust_error(fleet) < 3.3


def test_a_column_that_was_added_during_an_old_fault_is_guarded_after_it(short_logs):
    fleet = short_logs
    rows = spoiled(station(2, 9000), 1.3, end=6000)
    outgrow_the_log(fleet, rows[:5000])
    rebuild(fleet, "wind,sun")
    post(fleet, "a2", rows[5000:8000], step=200)
    fleet.wait()
    recovered = status(fleet)
    post(fleet, "a2", rows[8000:].assign(sun=0.5), step=200)
    fleet.wait()
    assert (recovered["health"], status(fleet)["health"]) == ("ok", "frozen")
    assert status(fleet)["withheld"] - recovered["withheld"] > 900


def test_a_fault_leaves_a_model_again_when_the_model_that_sees_it_returns(fleets):
    fleet = start(fleets, {"default": (SMOG, "wind,heat"), "level": ("dust", "wind,heat")})
    for seed, agent in enumerate(fleet.ids):
        post(fleet, agent, spoiled(station(seed), 10 if agent == "a2" else 1))
    fleet.wait()
    flags = ["sample.csv", "--target", "dust", "--inputs", "wind,heat", "--features", "linear"]
    for words, withheld in (["remove", "level"], 0), (["add", "level", *flags], ROWS - ONSET):
        meshfit("model", *words, "-c", fleet.path)
        meshfit("apply", "-c", fleet.path, "--yes")
        wait_until(lambda count=withheld: status(fleet)["withheld"] == count)
        fleet.wait()
        assert (smog_accuracy(fleet, "default") > 0.94) == (withheld > 0)
