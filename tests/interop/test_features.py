"""Every kind of features against numpy, and its ONNX export against a running agent."""

import io
import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from support.fleet import meshfit, meshfit_json, wait_until

NUMBERS = [f"x{i}" for i in range(9)]
LEVELS = ["N", "E", "S"]
CENTERS = np.arange(9) * 100.0
SCALES = np.arange(1, 10) / 4

KINDS = {
    "linear": {"kind": "linear"},
    "fourier": {"kind": "fourier", "count": 37, "linear": True, "linear_gain": 30},
    "sigmoid": {"kind": "elm", "count": 21, "activation": "sigmoid", "weights": "uniform"},
    "tanh": {"kind": "elm", "count": 21, "weights": "dudek", "lengthscale": 0.5},
    "relu": {"kind": "elm", "count": 21, "activation": "relu", "weights": "sparse"},
    "power": {
        "kind": "elm",
        "count": 21,
        "activation": "power",
        "power": 3,
        "weights": "dirichlet",
    },
    "deep": {"kind": "layers", "count": 21},
    "conv1d": {
        "kind": "layers",
        "linear": True,
        "layers": [
            {"type": "conv", "filters": 4, "size": 3, "activation": "relu"},
            {"type": "max_pool", "size": 2},
            {"type": "conv", "filters": 3, "size": 2, "stride": 2, "weights": "orthogonal"},
        ],
    },
    "conv2d": {
        "kind": "layers",
        "count": 10,
        "shape": [3, 4],
        "layers": [
            {"type": "conv", "filters": 5, "size": [2, 2], "weights": "dudek"},
            {"type": "mean_pool", "size": [2, 2], "stride": 1},
            {"type": "dense", "gain": 2},
        ],
    },
    "channels": {
        "kind": "layers",
        "shape": [3, 2, 2],
        "layers": [
            {"type": "conv", "filters": 3, "size": [2, 1]},
            {"type": "max_pool", "size": [2, 1]},
        ],
    },
}


@pytest.fixture
def rows():
    random = np.random.default_rng(1)
    scaled = random.normal(size=(300, 9))
    frame = pd.DataFrame(CENTERS + SCALES * scaled, columns=NUMBERS)
    frame.insert(2, "wind", random.choice(LEVELS, len(frame)))
    frame["y"] = 50 + 10 * np.sin(scaled[:, 0]) + 5 * (frame["wind"] == "E") + 4 * scaled[:, 1]
    frame["z"] = scaled[:, 2] * scaled[:, 3] + scaled[:, 4]
    frame.to_csv("rows.csv", index=False)
    return frame


def document(features, intercept=True):
    inputs = [
        {"name": name, "center": center, "scale": scale}
        for name, center, scale in zip(NUMBERS, CENTERS, SCALES, strict=True)
    ]
    inputs.insert(2, {"name": "wind", "levels": LEVELS, "unseen": "zero"})
    inputs[0]["fill"] = 0.125
    targets = [{"name": "y", "center": 50, "scale": 8}, {"name": "z", "min": -0.5, "max": 0.5}]
    return {
        "model": {
            "inputs": inputs,
            "targets": targets,
            "intercept": intercept,
            "features": features,
        },
        "learning": {"method": "exact", "penalty": {"kind": "ridge", "lambda": 0.1}},
    }


def activate(layer, values):
    return {
        "cosine": lambda: np.sqrt(2) * np.cos(values),
        "tanh": lambda: np.tanh(values),
        "sigmoid": lambda: expit(values),
        "relu": lambda: np.maximum(values, 0),
        "power": lambda: values ** layer["power"],
    }[layer["activation"]]()


def apply_layer(layer, images):
    """`images` is rows x height x width x channels."""
    if layer["type"] == "dense":
        flat = images.reshape(len(images), -1)
        return activate(layer, flat @ np.array(layer["matrix"]) + layer["biases"])[:, None, :, None]
    size, stride = (v if isinstance(v, list) else [1, v] for v in (layer["size"], layer["stride"]))
    windows = sliding_window_view(images, size, axis=(1, 2))[:, :: stride[0], :: stride[1]]
    if layer["type"] == "conv":
        filters = np.reshape(layer["matrix"], (*size, images.shape[3], -1))
        return activate(layer, np.einsum("nyxcij,ijcf->nyxf", windows, filters) + layer["biases"])
    return {"mean_pool": np.mean, "max_pool": np.max}[layer["type"]](windows, axis=(4, 5))


@pytest.mark.parametrize("kind", KINDS)
def test_features_match_numpy_on_the_exported_weights(kind, rows, fleets):
    features = KINDS[kind]
    fleet = fleets(document(features), count=1)
    numbers = (rows[NUMBERS].to_numpy() - CENTERS) / SCALES
    levels = rows["wind"].to_numpy()[:, None] == np.array(LEVELS)
    scaled = np.hstack([numbers[:, :2], levels, numbers[:, 2:]])

    expected = [np.ones((len(rows), 1))]
    if features.get("linear", kind == "linear"):
        expected.append(features.get("linear_gain", 1) * scaled)
    images = scaled.reshape(len(rows), *[*features.get("shape", [1, 12]), 1][:3])
    layers = meshfit_json("features", "-c", fleet.path, "--weights")["layers"]
    for layer in layers:
        images = apply_layer(layer, images)
    if layers:
        expected.append(images.reshape(len(rows), -1))

    rows[["y", "z"]] = 0
    rows.to_csv("rows.csv", index=False)
    design = pd.read_csv(io.StringIO(meshfit("features", "-c", fleet.path, "rows.csv")))
    np.testing.assert_allclose(design, np.hstack(expected), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_onnxruntime_predicts_as_the_agent_does(kind, rows, fleets):
    fleet = fleets(document(KINDS[kind], intercept=kind != "linear"), count=1).start("a0")
    accepted = fleet.feed("a0", "rows.csv")["accepted"]
    wait_until(lambda: fleet.get("a0", "/v1/model")["rows"] == accepted)
    agent = ("-c", fleet.path, "--agent", "a0")
    meshfit("export", *agent, "--format", "onnx", "-o", "model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)

    questions = rows.drop(columns=["y", "z"])
    questions.loc[0, "x0"] = np.nan
    questions.loc[1, "x1"] = np.nan
    questions.loc[2, "wind"] = "W"
    questions.loc[3, "wind"] = None
    questions.to_csv("questions.csv", index=False)
    expected = pd.read_csv(io.StringIO(meshfit("predict", *agent, "questions.csv")))
    assert list(np.flatnonzero(expected["y"].isna())) == [1, 3]
    if kind == "fourier":
        assert (expected["z"].min(), expected["z"].max()) == (-0.5, 0.5)

    session = onnxruntime.InferenceSession("model.onnx")
    model = json.loads(session.get_modelmeta().custom_metadata_map["model"])
    indices = {level: i for i, level in enumerate([*model["inputs"][2]["levels"], "W"])}
    questions["wind"] = questions["wind"].map(indices)
    inputs = questions[[column["name"] for column in model["inputs"]]].to_numpy(float)
    (predictions,) = session.run(["predictions"], {"inputs": inputs})
    print(f"{kind}: {np.nanmax(np.abs(predictions - expected.to_numpy()) / [8, 1]):.1e}")
    np.testing.assert_allclose(predictions, expected, rtol=0, atol=1e-9)
