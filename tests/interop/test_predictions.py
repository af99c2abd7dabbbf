"""With every default, a prediction is right or says that it may not be."""

import io
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from support.fleet import ROOT, meshfit, meshfit_json

INPUTS = ROOT / "tests" / "fixtures" / "inputs"
# A separator, a decimal mark, a date format and a letter case.
SPELLINGS = [(";", ",", "%d.%m.%Y %H:%M", str.upper), ("\t", ".", "%Y-%m-%dT%H:%M:%SZ", str.title)]


def timed(step, **columns):
    frame = pd.DataFrame(columns).round(3)
    return frame.assign(time=pd.date_range("2024-01-13", periods=len(frame), freq=step))


def written(frame, spelling=None, path="rows.csv"):
    if spelling is None:
        frame.to_csv(path, index=False)
    else:
        separator, decimal, dates, case = SPELLINGS[spelling]
        frame = frame.rename(columns=case)
        frame.to_csv(path, index=False, sep=separator, decimal=decimal, date_format=dates)
    return path


def given(name, make):
    """The recorded file, then two made ones of its kind in other spellings."""
    if make == "recorded":
        return pd.read_csv(INPUTS / name), INPUTS / name
    frame, spelling = make()
    return frame, written(frame, spelling)


def fit(path, *words):
    told = meshfit_json("init", path, *words, "-o", "fleet.json")
    meshfit("fit", "-c", "fleet.json", path, "-o", "model.json")
    return told


def predict(path):
    text = meshfit("predict", "--model", "model.json", path, "--level", 0.95, "--trust")
    return pd.read_csv(io.StringIO(text), skip_blank_lines=False)


def exported(inputs):
    meshfit("export", "--model", "model.json", "-o", "model.onnx")
    return onnxruntime.InferenceSession("model.onnx").run(None, {"inputs": inputs})[0]


def wander(random, rows, memory, deviation=1):
    values = np.zeros(rows)
    for i, step in enumerate(random.normal(0, deviation, rows)):
        values[i] = memory * values[i - 1] + step
    return values


def around(difference, turn=360):
    return (difference + turn / 2) % turn - turn / 2


def yaw_about_south():
    angle = around(180 + wander(np.random.default_rng(1), 700, 0.98, 8))
    return timed("10min", wind_dir=angle), 0


def unnamed_radians():
    angle = np.cumsum(np.random.default_rng(2).normal(0.03, 0.14, 900)) % (2 * np.pi)
    return timed("1h", theta=angle), 1


@pytest.mark.parametrize(
    ("make", "name", "turn"),
    [
        ("recorded", "wind_dir", 360),
        (yaw_about_south, "wind_dir", 360),
        (unnamed_radians, "theta", 2 * np.pi),
    ],
)
def test_an_angle_is_forecast_around_its_circle(make, name, turn):
    frame, path = given("angle-target.csv", make)
    fit(path, "--target", name, "--ahead", 1)
    said = predict(path)
    assert list(said) == [name, f"{name}_lower", f"{name}_upper", "trust"]
    errors = around(frame[name].shift(-1) - said[name], turn).dropna()
    assert errors.abs().mean() < turn / 36
    assert said[name].min() >= (-turn / 2 if frame[name].min() < 0 else 0)
    assert (
        0.92 < (errors.abs() <= (said[f"{name}_upper"] - said[name])[errors.index]).mean() < 0.985
    )
    assert meshfit_json("score", "--model", "model.json", path)["rmse"] == pytest.approx(
        np.sqrt(np.mean(errors**2))
    )
    columns = [
        entry.get("column", entry["name"]).lower()
        for entry in json.loads(Path("model.json").read_text())["model"]["inputs"]
    ]
    times = pd.to_datetime(frame.time)
    clock = 2 * np.pi * (times - times.dt.normalize()) / pd.Timedelta(days=1)
    frame = frame.assign(hour_sin=np.sin(clock), hour_cos=np.cos(clock))
    sine, cosine = exported(frame[columns].to_numpy(float)).T
    np.testing.assert_allclose(
        around(np.arctan2(sine, cosine) * turn / 2 / np.pi - said[name], turn), 0, atol=1e-6
    )


def dust_by_angle(name, start, spelling):
    random = np.random.default_rng(spelling)
    angle = start + wander(random, 1080, 0.97, 12)
    dust = 20 + 10 * np.cos(np.radians(angle - start)) + random.normal(0, 0.3, 1080)
    return lambda: (timed("10min", **{name: (angle - start) % 360 + start}, dust=dust), spelling)


@pytest.mark.parametrize(
    "make", ["recorded", dust_by_angle("heading", 0, 0), dust_by_angle("vane", -180, 1)]
)
def test_angles_are_averaged_around_their_circle(make):
    _, path = given("angle-mean.csv", make)
    assert (
        meshfit_json("run", path, "--target", "dust", "--resample", "1h", "--agents", 2)["rmse"][
            "fleet"
        ]
        < 0.7
    )


def test_a_load_that_is_switched_is_no_angle():
    random = np.random.default_rng(3)
    load = (random.uniform(size=500) < 0.5) * random.uniform(345, 358, 500)
    fit(written(timed("1h", load=load, y=load / 100 + random.normal(size=500))), "--target", "y")
    assert "circle" not in Path("fleet.json").read_text()


def solar(night, peak, spelling):
    random = np.random.default_rng(spelling)
    sun = np.sin((np.arange(720) % 24 - 6) * np.pi / 12).clip(0) * random.uniform(0.2, 1, 720)
    return lambda: (
        timed("1h", pv=np.where(sun > 1e-9, peak * sun, night * random.uniform(0.5, 1, 720))),
        spelling,
    )


@pytest.mark.parametrize("make", ["recorded", solar(-0.4, 50, 0), solar(-12, 3000, 1)])
def test_a_floor_may_lie_just_below_zero_and_leaves_an_interval(make):
    frame, path = given("night-floor.csv", make)
    fit(path, "--target", "pv", "--ahead", 1, "--derive", "hour")
    said = predict(path)
    assert said.pv_lower.min() >= 1.1 * frame.pv.min()
    assert (said.pv_upper > said.pv_lower).all()


def test_a_doubted_prediction_below_the_floor_has_an_interval():
    random = np.random.default_rng(4)
    x = random.uniform(0, 10, 500)
    fit(
        written(pd.DataFrame({"x": x, "y": (x - 2 + random.normal(0, 0.1, 500)).clip(0)})),
        "--target",
        "y",
        "--features",
        "linear",
    )
    said = predict(written(pd.DataFrame({"x": [-8, -50]}), path="far.csv"))
    assert list(said.trust) == ["outside"] * 2
    assert (said.y == 0).all() and (said.y_upper > 1).all()


def storms():
    random = np.random.default_rng(5)
    wind = random.uniform(0, 8, 3000)
    wind[100::200] = random.uniform(45, 55, 15)
    return timed("1h", wind=wind, power=10 + 3.2 * wind + random.normal(size=3000)), 0


def kiln():
    random = np.random.default_rng(6)
    is_firing = np.arange(900) % 150 == 70
    power = 40 + random.normal(size=900) + 5000 * is_firing
    return timed(
        "1h",
        room=random.normal(20, 2, 900),
        state=np.where(is_firing, "firing", np.where(np.arange(900) % 2, "cold", "idle")),
        power=power,
    ), 1


@pytest.mark.parametrize("make", ["recorded", storms, kiln])
def test_extremes_that_the_target_follows_are_learned(make):
    frame, path = given("rare-event.csv", make)
    assert not any("far-off" in text for text in fit(path, "--target", "power")["warnings"])
    events = frame.power > 3 * frame.power.quantile(0.95)
    assert events.sum() >= 6
    np.testing.assert_allclose(predict(path).power[events], frame.power[events], rtol=0.1)


def test_a_glitch_beyond_the_storms_is_still_shut_out():
    frame, _ = storms()
    frame.loc[7, "wind"] = 4321
    warnings = fit(written(frame), "--target", "power", "--features", "linear")["warnings"]
    assert [text.split(",")[0] for text in warnings] == ["wind has 1 far-off value"]
    assert predict("rows.csv").trust[7] == "filled"


def test_run_scores_on_the_rows_that_it_would_not_learn_too():
    random = np.random.default_rng(7)
    x = random.normal(size=1000)
    y = x + random.normal(0, 0.1, 1000)
    y[[10, 90]] = [900, 1000]  # the second is in a held-out block
    said = meshfit_json(
        "run",
        written(pd.DataFrame({"x": x, "y": y})),
        "--target",
        "y",
        "--features",
        "linear",
        "--agents",
        2,
    )
    assert said["rmse"]["fleet"] == pytest.approx(1000 / np.sqrt(200), rel=0.01)


def test_run_gives_an_agent_alone_the_same_guard():
    random = np.random.default_rng(11)
    x = random.normal(size=3000)
    y = 2 * x + random.normal(0, 0.1, 3000)
    written(pd.DataFrame({"x": x, "y": y})[2000:], path="test.csv")
    y[600:2000:50] += 8
    path = written(pd.DataFrame({"x": x, "y": y})[:2000])
    words = ["run", path, "--test", "test.csv", "--target", "y", "--features", "linear"]
    rmse = meshfit_json(*words, "--agents", 1)["rmse"]
    assert rmse["alone"] == pytest.approx(rmse["fleet"], rel=0.02)
    assert rmse["pooled"] > 1.3 * rmse["alone"]


def slow(seed, memory, spelling=None):
    random = np.random.default_rng(seed)
    others = {name: wander(random, 700, 0.999, 0.1) for name in ("t50", "t80")}
    return lambda: (timed("1min", **others, t2=15 + wander(random, 700, memory, 0.1)), spelling)


@pytest.mark.parametrize("make", ["recorded", slow(0, 1, 0), slow(1, 0.995, 1)])
def test_a_slow_forecast_is_as_good_as_the_last_reading(make):
    _, path = given("slow-forecast.csv", make)
    rmse = meshfit_json("run", path, "--target", "t2", "--ahead", 1, "--agents", 2)["rmse"]
    assert rmse["fleet"] <= 1.04 * rmse["last_reading"]


@pytest.mark.parametrize("seed", range(10))
def test_no_slow_series_is_forecast_much_worse_than_by_the_last_reading(seed):
    frame, _ = slow(100 + seed, [1, 0.99][seed % 2])()
    fit(written(frame[:560]), "--target", "t2", "--ahead", 1 + seed % 3)
    score = meshfit_json("score", "--model", "model.json", written(frame[560:], path="later.csv"))
    assert score["rmse"] <= 1.05 * score["targets"]["t2"]["last_reading"]["rmse"]
    np.testing.assert_allclose(
        exported(frame[["t2", "t50", "t80"]].to_numpy())[:, 0],
        predict(written(frame)).t2,
        atol=1e-9,
    )


def coded(code, share, spelling):
    random = np.random.default_rng(spelling)
    outdoor = 8 + 6 * np.sin(np.arange(600) / 9) + random.normal(0, 0.2, 600)
    power = 1400 - 55 * outdoor + random.normal(0, 15, 600)
    outdoor[random.uniform(size=600) < share] = code
    return lambda: (timed("1h", outdoor=outdoor, power=power), spelling)


@pytest.mark.parametrize(
    ("make", "code"),
    [("recorded", "-327.68"), (coded(6553.5, 0.2, 0), "6553.5"), (coded(-55.5, 0.04, 1), "-55.5")],
)
def test_a_sentinel_counts_as_missing_and_is_named(make, code):
    _, path = given("scaled-sentinel.csv", make)
    said = meshfit_json("run", path, "--target", "power", "--agents", 2)
    assert any(text.startswith(f"{code} is a sentinel") for text in said["warnings"])
    assert said["rmse"]["fleet"] <= 38


def test_one_columns_sentinel_may_be_anothers_reading():
    frame, _ = coded(999.9, 0.1, 0)()
    frame["pressure"] = (1000 + np.sin(np.arange(600))).round(1)
    fit(written(frame), "--target", "power", "--features", "linear")
    assert (frame.pressure == 999.9).any()
    assert list(predict("rows.csv").trust == "filled") == list(frame.outdoor == 999.9)


def test_a_stand_in_has_a_word_and_an_interval_of_its_own():
    random = np.random.default_rng(8)
    slow_one, quick = wander(random, 4000, 0.95, 0.3), random.normal(size=4000)
    frame = timed(
        "1h",
        slow=slow_one,
        quick=quick,
        y=3 * slow_one + np.sin(quick) + random.normal(0, 0.1, 4000),
    )
    frame.loc[[5, 50], ["slow", "quick"]] = np.nan
    fit(written(frame[:2000]), "--target", "y", "--count", 64)
    later = frame[2000:].reset_index(drop=True)
    widths = []
    for dead in ([], ["quick"], ["slow"], ["slow", "quick"]):
        said = predict(written(later.assign(**dict.fromkeys(dead, np.nan)), path="later.csv"))
        assert (said.trust == ("filled" if dead else "ok")).mean() > 0.97
        assert later.y.between(said.y_lower, said.y_upper).mean() > 0.9
        widths.append((said.y_upper - said.y_lower).mean())
    assert widths == sorted(widths) and widths[-1] < 5 * later.y.std()


@pytest.mark.parametrize("is_capped", [True, False])
def test_far_predictions_leave_the_targets_range_only_if_it_was_still_rising(is_capped):
    random = np.random.default_rng(9)
    speed = np.append(random.weibull(2, 3000) * 8, [23.5, 24, 24.5])
    curve = (
        3600 / (1 + np.exp(-(speed - 9) / 1.3)) if is_capped else 150 * speed + 200 * np.sin(speed)
    )
    frame = pd.DataFrame({"speed": speed, "power": curve + random.normal(0, 25, len(speed))})
    fit(written(frame.sample(frac=1, random_state=0)), "--target", "power", "--count", 128)
    asked = pd.DataFrame({"speed": [24.0, 30.0, 45.0]})
    said = predict(written(asked, path="far.csv"))
    np.testing.assert_allclose(exported(asked.to_numpy())[:, 0], said.power)
    assert list(said.trust[1:]) == ["outside"] * 2
    if is_capped:
        assert said.power[0] == pytest.approx(3600, rel=0.03)
        assert said.power[1:].max() <= frame.power.max()
    else:
        assert said.power[2] == pytest.approx(150 * 45, rel=0.1)


def test_intervals_are_lopsided_for_skewed_errors():
    random = np.random.default_rng(10)
    x = random.normal(size=6000)
    frame = pd.DataFrame({"x": x, "y": 2 * x + random.exponential(size=6000)})
    fit(written(frame[:3000]), "--target", "y", "--features", "linear")
    later = frame[3000:].reset_index(drop=True)
    said = predict(written(later, path="later.csv"))
    assert (said.y_upper - said.y).median() > 1.8 * (said.y - said.y_lower).median()
    assert (later.y > said.y_upper).mean() < 0.04 and (later.y < said.y_lower).mean() < 0.04
