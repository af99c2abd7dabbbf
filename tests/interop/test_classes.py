"""Classes, through real agents and beside scikit-learn and ONNX Runtime."""

import io
import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from support.digits import worst_accuracies
from support.fleet import BIN, http, meshfit, meshfit_json, wait_until

NAMES = ["calm", "gale, strong", "storm"]


def weather(count, classes, seed=1):
    """Rows whose class is drawn by known probabilities, and those probabilities."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, count))
    levels = np.column_stack([0 * a, 3 * np.sin(2 * a) + b - 1, 2 * b - a * a])
    chances = softmax(levels[:, :classes], axis=1)
    drawn = (chances.cumsum(axis=1) < random.random((count, 1))).sum(axis=1)
    return pd.DataFrame({"a": a, "b": b, "y": np.array(NAMES)[drawn]}), chances


def table(*words):
    return pd.read_csv(io.StringIO(meshfit(*words)))


def read(path):
    return json.loads(Path(path).read_text())


def refusal(*words):
    command = [str(BIN / "meshfit"), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    return done.stderr


def score(fleet, agent, file="test.csv"):
    return meshfit_json("score", "-c", fleet.path, "--agent", agent, file)


def prepare(classes, *flags, rows=1500):
    """Writes train.csv, test.csv, init.json and its pooled model.json."""
    weather(rows, classes)[0].to_csv("train.csv", index=False)
    test, chances = weather(1000, classes, seed=2)
    test.to_csv("test.csv", index=False)
    meshfit("init", "train.csv", "--target", "y", *flags, "-o", "init.json")
    meshfit("fit", "-c", "init.json", "train.csv", "-o", "model.json")
    return test, chances


@pytest.mark.parametrize("classes", [2, 3])
def test_the_pooled_fit_is_scikit_learns(classes):
    prepare(classes, "--count", 24, "--lengthscale", 1, "--lambda", 2, "--classify")
    document = json.loads(Path("init.json").read_text())
    document["model"]["fade"] = False
    Path("init.json").write_text(json.dumps(document))
    meshfit("fit", "-c", "init.json", "train.csv", "-o", "model.json")
    design = table("features", "-c", "init.json", "train.csv").iloc[:, 1:]
    theirs = LogisticRegression(C=1 / 2, solver="newton-cg", tol=1e-9)
    theirs.fit(design, pd.read_csv("train.csv").y)
    ours = table("predict", "--model", "model.json", "train.csv")
    assert list(ours) == ["y", *(f"y_p_{name}" for name in NAMES[:classes])]
    np.testing.assert_allclose(ours.iloc[:, 1:], theirs.predict_proba(design), atol=2e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_learned_features_give_true_probabilities(classes):
    _, chances = prepare(classes, "--features", "auto", "--count", 48)
    predicted = table("predict", "--model", "model.json", "test.csv")
    assert np.abs(predicted.filter(like="y_p_").to_numpy() - chances).mean() < 0.05


@pytest.mark.parametrize("classes", [2, 3])
def test_every_way_of_asking_gives_the_same_probabilities(classes):
    test, _ = prepare(classes, "--features", "auto", "--count", 48)
    assert "linear" in read("model.json")
    predicted = table("predict", "--model", "model.json", "test.csv", "--trust")
    probabilities = predicted.filter(like="y_p_").to_numpy()
    assert (predicted.y == np.array(NAMES)[probabilities.argmax(axis=1)]).all()
    assert (predicted.trust == "ok").mean() > 0.98

    found = meshfit_json("score", "--model", "model.json", "test.csv")["targets"]["y"]
    ranked = probabilities[:, 1] if classes == 2 else probabilities
    assert found["log_loss"] == pytest.approx(metrics.log_loss(test.y, probabilities))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(test.y, predicted.y))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(test.y, ranked, multi_class="ovr"))
    assert found["confusion"] == metrics.confusion_matrix(test.y, predicted.y).tolist()

    far = pd.concat([test[["a", "b"]], 3 * test[["a", "b"]]])
    far.to_csv("far.csv", index=False)
    meshfit("export", "--model", "model.json", "-o", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    (exported,) = session.run(["probabilities"], {"inputs": far.to_numpy()})
    expected = table("predict", "--model", "model.json", "far.csv").iloc[:, 1:]
    np.testing.assert_allclose(exported, expected, rtol=0, atol=1e-9)


def test_rows_that_are_sorted_by_class_tune_as_well_as_mixed_ones():
    random = np.random.default_rng(0)
    y = random.integers(0, 12, 900)
    rows = pd.DataFrame(3 * np.eye(12)[y] + random.normal(size=(900, 12))).add_prefix("x")
    rows["y"] = y
    rows[300:].to_csv("test.csv", index=False)
    words = ("--target", "y", "--classify", "--features", "linear", "-o", "init.json")
    losses = []
    for train in rows[:300], rows[:300].sort_values("y"):
        train.to_csv("train.csv", index=False)
        assert not meshfit_json("init", "train.csv", *words)["warnings"]
        meshfit("fit", "-c", "init.json", "train.csv", "-o", "model.json")
        losses.append(meshfit_json("score", "--model", "model.json", "test.csv")["log_loss"])
    assert losses[1] < 1.2 * losses[0]


def test_digits_from_agents_that_see_two_classes_each(fleets):
    pooled, together, in_turn = worst_accuracies(fleets, "--features", "linear")
    assert pooled > 0.94
    assert together >= pooled - 0.02
    assert in_turn >= pooled - 0.06


def test_agents_with_one_class_each_come_near_the_pooled_fit_and_survive_crashes(fleets):
    prepare(2, "--count", 24, "--agents", 2, rows=3000)
    pooled = meshfit_json("score", "--model", "model.json", "test.csv")["log_loss"]
    rare_snapshots = {"storage": {"snapshot_bytes_per_day": 1}}
    fleet = fleets(read("init.json") | rare_snapshots).start()
    rows = pd.read_csv("train.csv")
    for first in range(0, len(rows), 500):
        for agent, (_, own) in zip(fleet.ids, rows[first : first + 500].groupby("y"), strict=True):
            own.to_csv("part.csv", index=False)
            fleet.feed(agent, "part.csv")
        fleet.wait()
        fleet.stop("a0", how=signal.SIGKILL)
        fleet.start("a0")
    fleet.wait()
    for agent in fleet.ids:
        assert fleet.get(agent, "/v1/model")["rows"] == len(rows)
        assert score(fleet, agent)["log_loss"] < 1.02 * pooled
        assert "backup" not in fleet.log_path(agent).read_text()
    assert fleet.get("a1", "/v1/status")["rmse"] is None
    assert 0 < fleet.get(None, "/v1/status")["log_loss"] < 3
    assert "LOG LOSS" in meshfit("status", "-c", fleet.path)

    json_type = {"Content-Type": "application/json"}
    url = fleet.url("a0", "/v1/predict?personal=false")
    _, body = http(url, b'[{"a": 0.8, "b": 1}]', headers=json_type)
    (answer,) = json.loads(body)["predictions"]
    assert answer["y"] == NAMES[1]
    assert answer["y_p_calm"] + answer[f"y_p_{NAMES[1]}"] == pytest.approx(1)
    _, body = http(fleet.url("a0", "/v1/rows"), b'[{"a":0,"b":0,"y":"x"}]', headers=json_type)
    assert b"not one of the classes" in body and json.loads(body)["accepted"] == 0


def test_a_stream_longer_than_the_open_rows_and_a_frozen_input(fleets):
    prepare(2, "--count", 24, "--agents", 1, "--lengthscale", 1, "--lambda", 0.1, rows=20000)
    pooled = meshfit_json("score", "--model", "model.json", "test.csv")["log_loss"]
    fleet = fleets(read("init.json")).start()
    fleet.feed("a0", "train.csv")
    fleet.wait()
    assert score(fleet, "a0")["log_loss"] == pytest.approx(pooled, rel=0.01)
    assert fleet.get("a0", "/v1/status")["withheld"] == 0
    weather(400, 2, seed=3)[0].assign(a=0.25).to_csv("frozen.csv", index=False)
    fleet.feed("a0", "frozen.csv")
    wait_until(lambda: fleet.get("a0", "/v1/status")["health"] == "frozen")


def test_run_forecasts_a_true_or_false_target():
    level = np.sin(np.arange(1500) / 3) + np.random.default_rng(1).normal(0, 0.1, 1500)
    pd.DataFrame({"level": level, "high": level > 0}).to_csv("tide.csv", index=False)
    flags = ["--ahead", 2, "--lags", 1, "--lagged", "level", "--count", 16, "--agents", 2]
    files = ["-o", "model.json", "--report", "report.html"]
    found = meshfit_json("run", "tide.csv", "--target", "high", *flags, *files)
    losses = found["log_loss"]
    assert found["classes"] == ["False", "True"] and "rmse" not in found
    assert losses["worst_agent"] < 1.05 * losses["pooled"] < 0.7 * losses["last_reading"]
    assert losses["mean_only"] == pytest.approx(np.log(2), abs=0.01)
    assert np.trace(found["confusion"]) / found["test_rows"] == found["accuracy"]
    assert "Calibration" in Path("report.html").read_text()
    repeated = meshfit_json("score", "--model", "model.json", "tide.csv")["targets"]["high"]
    assert repeated["last_reading"]["model_accuracy"] > repeated["last_reading"]["accuracy"]


def test_what_does_not_go_with_classes_is_refused_by_name():
    prepare(3, "--features", "linear", rows=200)
    init = ["init", "train.csv", "-o", "other.json", "--target"]
    for flag, value in {
        "--method": "consensus",
        "--penalty": "lasso",
        "--lambda": "auto",
        "--hac-lags": 3,
        "--personal": "on",
        "--ahead": "1,2",
    }.items():
        assert flag[2:] in refusal(*init, "y", flag, value)
    assert "one target" in refusal(*init, "y,a")
    assert "more than 32" in refusal(*init, "a", "--classify")
    assert "no intervals" in refusal("predict", "--model", "model.json", "test.csv", "--level", 0.9)
    assert "two classes" in refusal("explain", "--model", "model.json")
    fleet = read("init.json")
    for key, value in {"personal": True, "hac_lags": 2, "penalty": {"kind": "lasso"}}.items():
        changed = fleet | {"learning": fleet["learning"] | {key: value}}
        Path("other.json").write_text(json.dumps(changed))
        assert f"learning.{key}" in refusal("fit", "-c", "other.json", "train.csv", "-o", "m.json")
