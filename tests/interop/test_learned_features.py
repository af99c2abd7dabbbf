"""What `init` learns by default, against numpy, scikit-learn and onnxruntime."""

import io
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from support.fleet import meshfit, meshfit_json

INPUTS = ["wave", "step", "slope", "idle", "side"]
LEVELS = ["left", "right"]


def make_rows(seed, count, reach=1):
    """y has a corner, which suits trees, and z a slanting wave, which suits Fourier features."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.uniform(-reach, reach, (count, 4)).round(3), columns=INPUTS[:4])
    rows["side"] = random.choice(LEVELS, count)
    corner = (rows.step > 0.2) & (rows.side == "left")
    noise = 0.1 * random.normal(size=(2, count))
    rows["y"] = np.sin(6 * rows.wave) + 2 * corner + 3 * rows.slope + noise[0]
    rows["z"] = 2 * np.sin(5 * rows.wave + 2 * rows.slope) + noise[1]
    return rows


def table(*words):
    return pd.read_csv(io.StringIO(meshfit(*words)))


def init(rows, *flags):
    rows.to_csv("sample.csv", index=False)
    answer = meshfit_json("init", "sample.csv", "-o", "init.json", *flags)
    return json.loads(Path("init.json").read_text()), answer["rmse"]


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """The text of a fleet file."""
    folder = tmp_path_factory.mktemp("learned")
    make_rows(1, 1500).to_csv(folder / "sample.csv", index=False)
    flags = ["--target", "y,z", "--features", "auto", "--count", 192, "--guard", "off"]
    meshfit("init", folder / "sample.csv", *flags, "--method", "exact", "-o", folder / "fleet.json")
    return (folder / "fleet.json").read_text()


@pytest.fixture
def fleet(learned, fleets):
    """Two agents that have learned 0.csv and 1.csv, the first row of each by itself."""
    fleet = fleets(json.loads(learned), count=2).start()
    for number, agent in enumerate(fleet.ids):
        rows = make_rows(2 + number, 500)
        rows.to_csv(f"{number}.csv", index=False)
        for part in (rows[:1], rows[1:]):
            part.to_csv("part.csv", index=False)
            fleet.feed(agent, "part.csv")
    fleet.wait()
    return fleet


def design_of(path, *files):
    rows = pd.concat(table("features", "-c", path, file, "--targets") for file in files)
    return rows.drop(columns=["intercept", "y", "z"]), rows[["y", "z"]]


def assert_is_ridge(coefficients, design, targets, penalty, weights=None, size=None):
    ridge = Ridge(alpha=penalty, solver="svd").fit(design, targets, weights)
    expected = np.column_stack([ridge.intercept_, ridge.coef_])
    tolerance = 1e-7 * (size or np.abs(expected).max())
    np.testing.assert_allclose(coefficients, expected, rtol=0, atol=tolerance)


def test_agents_hold_the_ridge_fit_of_the_design_and_of_its_linear_part(fleet):
    design, targets = design_of(fleet.path, "0.csv", "1.csv")
    assert {"h1", "tree1_leaf1"} <= set(design)
    for agent in fleet.ids:
        model = fleet.get(agent, "/v1/model")
        assert_is_ridge(model["coefficients"], design, targets, model["lambda"][0])
        # The linear fit is worked out from the full one, and so has its rounding.
        size = np.abs(model["coefficients"]).max()
        assert_is_ridge(model["linear"], design.iloc[:, :6], targets, model["lambda"][0], size=size)


def test_leaves_are_forgotten_like_any_column(learned):
    document = json.loads(learned)
    document["learning"]["half_life"] = {"rows": 200}
    Path("fleet.json").write_text(json.dumps(document))
    make_rows(2, 900).to_csv("rows.csv", index=False)
    meshfit("fit", "-c", "fleet.json", "rows.csv", "-o", "model.json")
    model = json.loads(Path("model.json").read_text())
    weights = 0.5 ** (np.arange(900)[::-1] / 200)
    design, targets = design_of("fleet.json", "rows.csv")
    assert_is_ridge(model["coefficients"], design, targets, model["lambda"][0], weights)


@pytest.mark.parametrize("half_life", [200, None])
def test_a_guarded_agent_holds_the_fit_of_the_rows_that_passed(half_life, learned, fleets):
    document = json.loads(learned)
    document["learning"] |= {"guard": True}
    document["learning"] |= {"half_life": {"rows": half_life}} if half_life else {"hac_lags": 4}
    fleet = fleets(document, count=1).start()
    rows = make_rows(2, 1500)
    wild = [700, 1000, 1290]
    rows.drop(wild).to_csv("clean.csv", index=False)
    rows.loc[wild, "y"] += 60
    for part in (rows[:1000], rows[1000:1001], rows[1001:]):  # the second is withheld whole
        part.to_csv("part.csv", index=False)
        fleet.feed("a0", "part.csv")
    fleet.wait()
    assert fleet.get("a0", "/v1/withheld")["withheld"] == len(wild)
    model = fleet.get("a0", "/v1/model")
    design, targets = design_of(fleet.path, "clean.csv")
    weights = 0.5 ** (np.arange(len(design))[::-1] / (half_life or np.inf))
    assert_is_ridge(model["coefficients"], design, targets, model["lambda"][0], weights)


def leaf_of(tree, scaled):
    inputs = np.array(tree["inputs"])
    node = 0
    while inputs[node] >= 0:
        split = np.sum(inputs[:node] >= 0)
        node = 2 * split + 1 + (scaled[inputs[node]] > tree["thresholds"][split])
    return np.sum(inputs[:node] < 0)


def test_the_manual_tells_how_to_predict_from_the_model_file(fleet):
    model = fleet.get("a0", "/v1/model")
    features = model["model"]["features"]
    make_rows(5, 100, reach=1.8).to_csv("far.csv", index=False)
    design = table("features", "-c", fleet.path, "far.csv")
    for number, tree in enumerate(features["trees"], 1):
        leaves = design.filter(like=f"tree{number}_").to_numpy()
        found = [leaf_of(tree, x) for x in design.to_numpy()[:, 1:7] / features["linear_gain"]]
        assert (leaves == features["leaf_gain"] * np.eye(leaves.shape[1])[found]).all()

    h = design.to_numpy()
    whitening = np.zeros((6, 6))
    whitening[np.tril_indices(6)] = model["domain"]["whitening"]
    distance = (((h[:, 1:7] - model["domain"]["means"]) @ whitening.T) ** 2).sum(axis=1)
    full, linear = h @ model["coefficients"][0], h[:, :7] @ model["linear"][0]
    spec, target = model["model"], model["model"]["targets"][0]
    distance /= max(spec.get("fade_edge", 0) / spec["edge"], 1) ** 2
    share = min(spec["held_out"]["rows"] / model["rows"], 1) ** 0.5
    kept = 1 - share * target["held_out"].get("linear", 0)
    level = linear + kept * (full - linear) / np.maximum(distance, 1) ** 2
    value = target["center"] + target["scale"] * level
    limited = value.clip(target.get("fade_min", -np.inf), target.get("fade_max", np.inf))
    predicted = table("predict", "-c", fleet.path, "--agent", "a0", "far.csv")["y"]
    assert model["version"] == 3
    assert distance.min() < 1 < distance.max()
    np.testing.assert_allclose(predicted, np.where(distance > 1, limited, value), atol=1e-9)


def test_onnxruntime_matches_the_agent_near_the_rows_and_far_from_them(fleet):
    agent = ("-c", fleet.path, "--agent", "a1")
    meshfit("export", *agent, "-o", "model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    rows = pd.concat([make_rows(6, 300), make_rows(7, 300, reach=4)], ignore_index=True)
    rows.loc[0, "wave"] = np.nan
    rows.to_csv("questions.csv", index=False)
    levels = fleet.document["model"]["inputs"][4]["levels"]
    inputs = rows.assign(side=rows.side.map(levels.index))[INPUTS].to_numpy(float)
    (predictions,) = onnxruntime.InferenceSession("model.onnx").run(None, {"inputs": inputs})
    expected = table("predict", *agent, "questions.csv")
    np.testing.assert_allclose(predictions, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("method", ["exact", "admm"])
def test_far_from_the_rows_the_model_is_as_good_as_a_line(method, fleets):
    flags = ["--target", "y", "--ignore", "z", "--count", 64, "--method", method, "--agents", 2]
    fleet = fleets(init(make_rows(1, 1000), *flags, "--guard", "off")[0]).start()
    fleet.feed("a0", "sample.csv")
    fleet.wait()
    meshfit("export", "-c", fleet.path, "--agent", "a1", "-o", "faded.json")
    model = json.loads(Path("faded.json").read_text())
    del model["linear"]
    Path("full.json").write_text(json.dumps(model))
    far = make_rows(8, 500)
    far[["slope", "y"]] += [6, 18]
    far.to_csv("far.csv", index=False)
    errors = {
        name: meshfit_json("score", "--model", f"{name}.json", "far.csv")["rmse"]
        for name in ("faded", "full")
    }
    # No line can follow the wave and the corner, which leave 0.95.
    assert errors["faded"] < 1.1 < errors["full"]


def test_a_daily_cycle_does_not_fade_as_soon_as_the_date_has_moved_on():
    random = np.random.default_rng(5)
    rows = pd.DataFrame({"day": np.arange(1440) // 24, "hour": np.arange(1440) % 24})
    rows["y"] = np.cos(rows.hour * np.pi / 12) + random.normal(0, 0.1, len(rows))
    init(rows[:960], "--target", "y", "--inputs", "day,hour")
    meshfit("fit", "-c", "init.json", "sample.csv", "-o", "model.json")
    rows[960:1200].to_csv("next.csv", index=False)
    assert meshfit_json("score", "--model", "model.json", "next.csv")["rmse"] < 0.13


@pytest.mark.parametrize(("far_rows", "is_moved"), [(2, False), (12, True)])
def test_stray_far_rows_do_not_put_off_fading(far_rows, is_moved):
    random = np.random.default_rng(3)
    x = random.uniform(-2, 2, 2000)
    x[np.arange(far_rows) * 160 + 50] = random.uniform(4, 4.3, far_rows)
    rows = pd.DataFrame({"x": x, "y": x * x + random.normal(0, 0.1, len(x))})
    model = init(rows, "--target", "y", "--features", "fourier", "--count", 32)[0]["model"]
    assert (model.get("fade_edge", 0) > 4 / x.std()) == is_moved


def test_columns_that_a_short_sample_left_out_are_learned_at_a_renewal(fleets):
    random = np.random.default_rng(4)
    time = pd.date_range("2024-03-01", periods=2400, freq="6h")
    rows = pd.DataFrame({part: getattr(time, part) for part in ("year", "month", "day", "hour")})
    rows["x"] = random.normal(size=len(rows))
    rows["depth"] = random.uniform(0, 0.1, len(rows)).cumsum() % 4
    rows["y"] = rows.x + rows.month / 3 + rows.depth + random.normal(0, 0.1, len(rows))
    document, _ = init(rows[:56], "--target", "y", "--agents", 1)
    assert {"month", "depth"}.isdisjoint(column["name"] for column in document["model"]["inputs"])
    fleet = fleets(document).start()
    rows.to_csv("rows.csv", index=False)
    fleet.feed("a0", "rows.csv")
    fleet.wait()
    found = meshfit_json("score", "-c", fleet.path, "--agent", "a0", "rows.csv")
    assert found["rmse"] < 0.15  # without either, over 1


def test_an_input_that_needs_detail_gets_a_narrower_width_than_an_idle_one(learned):
    widths = json.loads(learned)["model"]["features"]["widths"]
    assert widths[3] > 5 * widths[0]


def test_a_straight_line_gets_a_linear_model():
    rows = make_rows(1, 1000)
    rows["y"] = 3 * rows.slope + 0.1 * np.random.default_rng(0).normal(size=len(rows))
    document, _ = init(rows, "--target", "y", "--ignore", "z")
    assert document["model"]["features"] == {"kind": "linear"}


@pytest.mark.parametrize("flags", [["--count", 8], ["--lengthscale", 2], ["--method", "consensus"]])
def test_flags_that_keep_fourier_features(flags):
    document, _ = init(make_rows(1, 6), "--target", "y", "--inputs", "wave", *flags)
    assert document["model"]["features"]["kind"] == "fourier"


def test_a_few_wild_readings_do_not_steer_the_tuning():
    rows = make_rows(1, 1000)
    flags = ["--target", "y", "--ignore", "z", "--count", 64]
    _, clean = init(rows, *flags)
    rows.loc[[100, 700], "y"] = 1e4
    _, dirty = init(rows, *flags)
    assert dirty["model"] == pytest.approx(clean["model"], rel=0.05)
