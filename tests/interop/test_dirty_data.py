"""What init does about far-off values, totals, gaps and skew."""

import io
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from support.fleet import ROOT, meshfit, meshfit_json

FIXTURES = ROOT / "tests" / "fixtures" / "inputs"
LINEAR = ("--features", "linear", "--personal", "off")


def init(frame, *words):
    frame.to_csv("rows.csv", index=False)
    told = meshfit_json("init", "rows.csv", *LINEAR, *words, "-o", "fleet.json")
    return told, json.loads(Path("fleet.json").read_text())["model"]


def fit_and_predict(frame, *words):
    meshfit("fit", "-c", "fleet.json", "rows.csv", "-o", "model.json")
    text = meshfit("predict", "--model", "model.json", "-", *words, stdin=frame.to_csv(index=False))
    return pd.read_csv(io.StringIO(text), skip_blank_lines=False)


def onnx_predictions(inputs):
    meshfit("export", "--model", "model.json", "--format", "onnx", "-o", "model.onnx")
    return onnxruntime.InferenceSession("model.onnx").run(None, {"inputs": inputs})[0]


def hourly(rows):
    """`slow` wanders, `quick` does not remember, and y follows both with noise of deviation 0.1."""
    random = np.random.default_rng(3)
    slow = np.sin(np.arange(rows) / 20) + random.normal(0, 0.02, rows)
    quick = random.normal(size=rows)
    y = 3 * slow + quick + random.normal(0, 0.1, rows)
    time = 1700000000 + 3600 * np.arange(rows)
    return pd.DataFrame({"time": time, "slow": slow, "quick": quick, "y": y})


def test_one_spike_in_a_short_file_is_named_and_survived():
    told, _ = init(frame := pd.read_csv(FIXTURES / "single-spike.csv"), "--target", "flow")
    assert any("rain" in text and "8123.4" in text for text in told["warnings"])
    errors = (fit_and_predict(frame).flow - frame.flow)[frame.rain < 100]
    assert np.sqrt(np.mean(errors**2)) < 1.5  # 0.95 without the spike


@pytest.mark.parametrize("column", ["slow", "y"])
def test_scattered_spikes_leave_the_scaling_and_the_fit_alone(column):
    clean = hourly(3000)
    dirty = clean.copy()
    dirty.loc[100::150, column] = np.geomspace(200, 1e9, 20) * np.tile([1, -1], 10)
    told, model = init(dirty, "--target", "y")
    assert any(text.startswith(f"{column} has 20 far-off") for text in told["warnings"])
    scales = {entry["name"]: entry.get("scale", 1) for entry in model["inputs"] + model["targets"]}
    assert scales[column] == pytest.approx(clean[column].std(), rel=0.02)
    assert told["rejected"] == 0
    assert (fit_and_predict(clean).y - clean.y).std() < 0.11


def test_hundreds_of_spikes_are_found_and_so_is_one_among_few_values():
    frame = hourly(20000)
    frame["fan"] = frame.index % 4
    frame.loc[5, "fan"] = 12345
    frame.loc[::100, "quick"] += 1000
    warnings = " ".join(init(frame, "--target", "y")[0]["warnings"])
    assert "quick has 200 far-off" in warnings and "fan has 1 far-off" in warnings


def test_long_tails_and_rare_rain_are_not_far_off():
    frame = hourly(3000)
    random = np.random.default_rng(4)
    frame["dust"] = random.lognormal(size=3000)
    frame["rain"] = 0.0
    frame.loc[[5, 900, 901], "rain"] = [0.1, 0.2, 30]
    assert not any("far-off" in text for text in init(frame, "--target", "y")[0]["warnings"])


@pytest.mark.parametrize("every", [125, 300])
def test_spikes_that_mark_a_rare_class_are_learned_but_stray_ones_are_not(every):
    frame = hourly(3000).assign(y="sound")
    frame.loc[50::every, "y"] = "fault"
    frame.loc[50::every, "quick"] += 100
    frame.loc[7::every, "slow"] += 100
    told, _ = init(frame, "--target", "y")
    assert [text.split()[0] for text in told["warnings"]] == ["slow"]
    assert (fit_and_predict(frame).y == frame.y).all()


def test_a_meters_total_does_not_spoil_a_forecast():
    words = ("--target", "ENERGY.Power", "--ahead", 1)
    rmse = meshfit_json("run", FIXTURES / "drifting-input.jsonl", *words)["rmse"]
    assert rmse["fleet"] < 55  # 274 with the total, and 44 for the last reading


def test_totals_that_rest_or_restart_are_left_out_but_cycles_stay():
    frame = hourly(2000)
    random = np.random.default_rng(5)
    frame["resting"] = (random.uniform(size=2000) * (random.uniform(size=2000) < 0.05)).cumsum()
    frame["restarted"] = random.uniform(size=(2, 1000)).cumsum(axis=1).ravel()
    frame["today"] = frame.index % 24 * 0.3
    frame["week"] = frame.index // 168
    _, model = init(frame, "--target", "y")
    assert [entry["name"] for entry in model["inputs"]] == ["slow", "quick", "today", "week"]
    assert model["time"]["columns"] == ["time"]
    _, model = init(frame.sort_values("slow")[["slow", "y"]], "--target", "y")
    assert model["inputs"][0]["name"] == "slow"


def test_a_gap_costs_neither_the_row_nor_the_prediction():
    frame = hourly(1000)
    frame["wind"] = np.where(frame.index // 100 % 3, "W", "E")
    gaps = frame.copy()
    gaps.loc[10::10, ["slow", "wind"]] = np.nan
    gaps.loc[5::50, "quick"] = np.nan
    told, model = init(gaps, "--target", "y")
    assert told["rows"] == 1000
    assert [entry.get("hold", 0) > 0 for entry in model["inputs"]] == [True, False, True]
    assert model["inputs"][2]["fill"] == "W"
    for entry in model["inputs"][:2]:
        readings = gaps[entry["name"]]
        assert entry["fill"] == pytest.approx(readings.median(), abs=0.1 * readings.std())
        assert entry["fill"] not in set(readings)
    by_hand = gaps.fillna({"quick": model["inputs"][1]["fill"]}).ffill()
    np.testing.assert_allclose(fit_and_predict(gaps).y, fit_and_predict(by_hand).y)


def test_a_floor_is_written_only_where_readings_pile_up_at_zero():
    frame = hourly(1000)
    assert "floor" not in init(frame.assign(y=frame.y + 20), "--target", "y")[1]["targets"][0]
    frame["y"] = frame.y.clip(0)
    assert init(frame, "--target", "y")[1]["targets"][0]["floor"] == 0
    predicted = fit_and_predict(frame, "--level", 0.9)
    assert predicted.y.min() == predicted.y_lower.min() == 0
    exported = onnx_predictions(frame[["slow", "quick"]].to_numpy())
    np.testing.assert_allclose(exported[:, 0], predicted.y, atol=1e-9)
    frame.assign(y=frame.y - 0.5).to_csv("below.csv", index=False)
    assert meshfit_json("score", "--model", "model.json", "below.csv")["rows"] == 1000


@pytest.mark.parametrize("counts", [False, True])
def test_a_logarithm_is_least_squares_on_logarithms(counts):
    frame = hourly(1000)
    frame["y"] = np.exp(frame.y).round() if counts else np.exp(frame.y)
    shift = 1 if counts else 0
    words = ("--transform", "log", "--lags", 1, "--penalty", "none", "--hac-lags", 0)
    init(frame, "--target", "y", *words)
    predicted = fit_and_predict(frame, "--level", 0.9)[1:]

    inputs = frame[["slow", "quick"]].assign(before=frame.y.shift())[1:].to_numpy()
    design = np.column_stack([np.ones(999), inputs[:, :2], np.log(inputs[:, 2] + shift)])
    y = frame.y[1:]
    expected = np.exp(design @ np.linalg.lstsq(design, np.log(y + shift), rcond=None)[0]) - shift
    np.testing.assert_allclose(predicted.y, expected.clip(0), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(onnx_predictions(inputs)[:, 0], predicted.y, atol=1e-9)
    assert 0.85 < y.between(predicted.y_lower, predicted.y_upper).mean() < 0.96
    rmse = meshfit_json("score", "--model", "model.json", "rows.csv")["rmse"]
    assert rmse == pytest.approx(np.sqrt(np.mean((predicted.y - y) ** 2)))


def test_each_horizon_is_a_target_of_its_own():
    frame = hourly(500).assign(y=np.sin(np.arange(500) / 5))[["time", "y"]]
    init(frame, "--target", "y", "--ahead", "1,6,24", "--lags", 1, "--penalty", "none")
    predicted = fit_and_predict(frame)
    for rows in (1, 6, 24):
        np.testing.assert_allclose(
            predicted[f"y_ahead{rows}"][1:-rows], frame.y[1 + rows :], atol=1e-6
        )


def test_a_cycle_is_no_total_and_a_meter_with_dropouts_is_one():
    day = np.arange(3000) // 2
    rows = pd.DataFrame({"doy": day % 365, "meter": day * 1.5, "y": np.sin(day * 2 * np.pi / 365)})
    rows.loc[[1500, 2000, 2001, 2500, 2900], "meter"] = 0
    rows.to_csv("rows.csv", index=False)
    meshfit("init", "rows.csv", "--target", "y", "--features", "linear", "-o", "fleet.json")
    inputs = json.loads(Path("fleet.json").read_text())["model"]["inputs"]
    assert [column["name"] for column in inputs] == ["doy"]
