"""The package gives what the client gives for the same rows in a file."""

import io
import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from meshfit import Fleet, MeshfitError, MeshfitWarning, Predictor, fit, load, tune
from meshfit.model import command_flags

from support.fleet import meshfit

pytestmark = pytest.mark.filterwarnings("ignore::meshfit.MeshfitWarning")

FORECAST = {"series": "station", "ahead": [1, 3], "lags": [1, 2], "derive": "hour", "count": 32}
CASES = {
    "learned": {},
    "forecast": FORECAST,
    "lasso": {"features": "linear", "penalty": "lasso", "transform": "log"},
    "resampled": {"series": "station", "resample": "2h", "ignore": "wind", "count": 16},
    "admm": {"method": "admm", "count": 16, "no_intercept": True},
}


def client_predictions(*words):
    return pd.read_csv(io.StringIO(meshfit("predict", *words)))


def assert_same(ours, theirs):
    assert ours.notna().all(axis=1).mean() > 0.4
    pd.testing.assert_frame_equal(ours.reset_index(drop=True), theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_tuning_fitting_and_predicting_equal_the_clients(readings, options):
    readings.to_csv("rows.csv", index=False)
    meshfit("init", "rows.csv", "--target=power", *command_flags(options), "-o", "fleet.json")
    meshfit("fit", "-c", "fleet.json", "rows.csv", "-o", "model.json")
    fleet = tune(readings, target="power", **options)
    assert fleet == json.loads(Path("fleet.json").read_text())

    readings.loc[20, "wind"] = "never seen"
    readings.loc[30, "temp"] = np.inf
    readings.drop(index=[40, 41]).to_csv("new.csv", index=False)
    theirs = client_predictions("--model=model.json", "new.csv", "--level=0.9", "--trust")
    new = readings.drop(index=[40, 41])
    for model in (
        load("model.json"),
        fit(fleet, pd.read_csv("rows.csv")),
    ):
        assert_same(model.predict(new, level=0.9, trust=True), theirs)


def test_a_predictor_remembers_each_series_between_calls(readings):
    model = fit(tune(readings, target="power", **FORECAST), readings)
    predictor = Predictor(model, keep=["station"])
    parts = [predictor.predict(readings[start : start + 7]) for start in range(0, 70, 7)]
    assert_same(pd.concat(parts), model.predict(readings[:70], keep="station"))
    assert model.predict(readings[63:70]).iloc[0].isna().all()


def test_types_of_columns_and_the_index_mean_what_their_text_does(readings):
    readings["on"] = readings["power"] > 60
    model = fit(tune(readings, target="power", derive="hour", count=16), readings)
    typed = readings.convert_dtypes().astype({"wind": "category", "load, kW": "category"})
    typed["time"] = typed["time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    typed = typed.set_index("time").iloc[:, ::-1]
    assert model.predict(typed).index.equals(typed.index)
    assert_same(model.predict(typed), model.predict(readings))
    assert model.predict(typed[:0]).shape == (0, 1)


def test_a_large_frame_keeps_each_row_in_its_place():
    x = np.random.default_rng(2).normal(size=150_000)
    frame = pd.DataFrame({"x": x, "y": 3 * x + 1})
    model = fit(tune(frame[:99], target="y", features="linear", penalty="none"), frame)
    frame.loc[::1000, "x"] = np.nan
    with pytest.warns(MeshfitWarning, match="150 skipped"):
        predicted = model.predict(frame[["x"]])["y"]
    np.testing.assert_allclose(predicted, 3 * frame["x"] + 1, atol=1e-9)


def test_a_named_model_is_fitted_as_if_it_were_alone(readings):
    other = tune(readings, target="temp", features="linear", penalty="lasso")
    fleet = tune(readings, target="power", count=16)
    fleet["models"] = {"weather": {key: other[key] for key in ("model", "learning")}}
    named = fit(fleet, readings, name="weather")
    assert_same(named.predict(readings), fit(other, readings).predict(readings))
    with pytest.raises(MeshfitError, match='no model "wether".*weather'):
        fit(fleet, readings, name="wether")


def test_an_event_is_a_class_of_false_and_true(readings):
    answer = fit(tune(readings, target="power>62", count=32), readings).predict(readings)
    assert ((answer["power>62"] == "true") == (readings["power"] > 62)).mean() > 0.85
    assert (answer["power>62_p_true"] > 0.5).equals(answer["power>62"] == "true")


def test_numpys_booleans_are_flags(readings):
    quick = {"target": "power", "features": "linear"}
    assert tune(readings, no_intercept=np.False_, **quick) == tune(readings, **quick)
    fleet = tune(readings, no_intercept=np.True_, **quick)
    assert fleet["model"]["intercept"] is False
    assert "trust" in fit(fleet, readings).predict(readings, trust=np.True_)


def test_a_file_of_too_many_columns_needs_its_inputs_named():
    frame = pd.DataFrame(np.random.default_rng(3).normal(size=(20, 5000))).add_prefix("x")
    with pytest.raises(MeshfitError, match="5000 columns are past the limit of 4096 inputs"):
        tune(frame, target="x0")
    fleet = tune(frame, target="x0", inputs=["x7", "x4999"], features="linear")
    assert [column["name"] for column in fleet["model"]["inputs"]] == ["x7", "x4999"]


def test_threads_share_a_pickled_model(readings):
    model = fit(tune(readings, target="power", count=16), readings)
    copy = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        for answer in pool.map(copy.predict, [readings] * 8):
            assert_same(answer, model.predict(readings))


def test_refusals_name_their_cause_and_nothing_is_printed(readings, capfd):
    fleet = tune(readings, target="power", count=16)
    model = fit(fleet, readings)
    wide = json.loads(json.dumps(fleet))
    wide["model"]["features"]["count"] = 16000
    Path("broken.json").write_text(model.to_json()[:100])
    refusals = {
        r"^rows: .*temp": lambda: model.predict(readings.drop(columns="temp")),
        "between 0 and 1": lambda: model.predict(readings, level=95),
        "no columns": lambda: model.predict(pd.DataFrame()),
        "NUL": lambda: model.predict(readings.assign(wind="N\0")),
        "needs a name": lambda: model.predict(readings.assign(**{"": 1})),
        r"^broken\.json": lambda: load("broken.json"),
        "unknown option --colour": lambda: tune(readings, target="power", colour="red"),
        "--help": lambda: tune(readings, help=True),
        "--target": lambda: tune(readings, target="absent"),
        "no column is left": lambda: tune(readings[["power"]], target="power"),
        "too many to fit": lambda: tune(readings, target="power", count=16000),
        "the most is 4096": lambda: fit(wide, readings),
        r"^rows: ": lambda: fit(fleet, readings[:0]),
    }
    for cause, refused in refusals.items():
        with pytest.raises(MeshfitError, match=cause):
            refused()
    with pytest.raises(FileNotFoundError, match="absent.json"):
        load("absent.json")
    readings.loc[4, "temp"] = 1e9
    next(column for column in fleet["model"]["inputs"] if column["name"] == "temp")["max"] = 100
    with pytest.warns(MeshfitWarning, match='rows: line 5: temp: "1000000000" is outside'):
        fit(fleet, readings)
    assert capfd.readouterr() == ("", "")


def test_a_fleet_learns_from_frames_and_files(readings, fleets):
    # Only under exact does a converged model stay the same to the last digit.
    flags = {"method": "exact", "count": 16, "personal": "off", "guard": "off"}
    document = tune(readings, target="power", agents=2, **flags)
    running = fleets(document).start()
    fleet = Fleet(running.path)
    readings[300:].to_csv("rest.csv", index=False)
    assert fleet.feed(readings[:300], "a0")["accepted"] == 300
    assert fleet.feed("rest.csv", "a1")["accepted"] == 300
    fleet.wait(60)
    status = fleet.status()
    assert status["converged"] and status["rows"] == 600
    theirs = client_predictions("-c", running.path, "--agent=a1", "rest.csv", "--level=0.9")
    with warnings.catch_warnings(action="error"):
        assert_same(fleet.predict(readings[300:], "a1", level=0.9), theirs)
    with pytest.raises(MeshfitError, match="a7"):
        fleet.feed(readings, "a7")
    with pytest.warns(MeshfitWarning, match="rejected 1 row"):
        fleet.feed(readings[:2].assign(temp=[1, "warm"]), "a0")
    running.stop()
    with pytest.raises(MeshfitError):
        fleet.wait(0.1)


def test_a_fleet_takes_whole_floats_for_the_same_devices_as_integers(readings, fleets):
    rows = readings.assign(station=[7, 8] * 300)
    document = tune(rows, target="power", series="station", features="linear", agents=1)
    running = fleets(document).start()
    fleet = Fleet(running.path)
    fleet.feed(rows[:300], "a0")
    fleet.feed(rows[300:].astype({"station": float}), "a0")
    fleet.wait(60)
    assert running.get("a0", "/v1/status")["personal"]["series"] == 2
