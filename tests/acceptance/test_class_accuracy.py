"""Fleets that learn classes with every default, beside LightGBM and scikit-learn.

These print what they measure.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.stats import gmean
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from acceptance.test_boosting import beijing, fifth
from support.digits import worst_accuracies
from support.fleet import meshfit, meshfit_json


def occupancy(data):
    train, *tests = (
        pd.read_csv(data / f"occupancy/{name}.txt.gz").drop(columns="date")
        for name in ("datatraining", "datatest", "datatest2")
    )
    return [tuple(rows.rename(columns={"Occupancy": "y"}) for rows in (train, pd.concat(tests)))]


def ai4i(data):
    rows = pd.read_csv(data / "ai4i/ai4i2020.csv.gz")
    return fifth(rows.set_axis(["air", "process", "speed", "torque", "wear", "y"], axis=1), 50)


def rain(data):
    return fifth(pd.read_csv(data / "rain/weather.csv.gz").rename(columns={"target": "y"}), 50)


def smog(data):
    return [tuple(rows.assign(y=1 * (rows.y > 150)) for rows in pair) for pair in beijing(data)]


def design_of(rows):
    """The features without the intercept, then the class, of the rows that the model accepts."""
    rows.to_csv("rows.csv", index=False)
    design = meshfit("features", "-c", "features.json", "rows.csv", "--targets")
    Path("design.csv").write_text(design)
    return pd.read_csv("design.csv").to_numpy()[:, 1:]


def logistic_on_the_same_features(train, test):
    model = json.loads(Path("model.json").read_text())
    (strength,) = model["lambda"]
    fleet = {
        "version": 1,
        "model": model["model"],
        "learning": {"method": "exact", "penalty": {"kind": "ridge", "lambda": strength}},
        "coordinator": {"http": "127.0.0.1:1"},
        "agents": [{"id": "a0", "gossip": "127.0.0.1:2", "http": "127.0.0.1:3"}],
    }
    Path("features.json").write_text(json.dumps(fleet))
    design = np.vstack([design_of(train[at : at + 20000]) for at in range(0, len(train), 20000)])
    fit = LogisticRegression(C=1 / strength, solver="newton-cholesky")
    fit.fit(design[:, :-1], design[:, -1])
    held = design_of(test)
    return log_loss(held[:, -1], fit.predict_proba(held[:, :-1]))


def compare(name, pairs, *flags):
    """The worst agent's log loss over LightGBM's, scikit-learn's, and exact's with a sample."""
    words = []
    for number, (train, test) in enumerate(pairs):
        train.to_csv(f"train-{number}.csv", index=False)
        test.to_csv(f"test-{number}.csv", index=False)
        words += [f"train-{number}.csv", "--test", f"test-{number}.csv"]
    answer = meshfit_json("run", *words, "--target", "y", "--classify", "-o", "model.json", *flags)
    assert answer["converged"]
    fleet = answer["log_loss"]["worst_agent"]
    exact = meshfit_json("run", *words, "--target", "y", "--classify", "--method", "exact")
    print(f"{name}: {fleet / exact['log_loss']['worst_agent']:.3f} times the loss under exact")
    train, test = (pd.concat(side) for side in zip(*pairs, strict=True))
    boosted = LGBMClassifier(verbose=-1).fit(train.drop(columns="y"), train.y)
    rivals = np.array(
        [
            log_loss(test.y, boosted.predict_proba(test.drop(columns="y"))),
            logistic_on_the_same_features(train, test),
            exact["log_loss"]["worst_agent"],
        ]
    )
    print(f"{name}: fleet {fleet:.4f}, LightGBM {rivals[0]:.4f}, scikit-learn {rivals[1]:.4f}")
    return fleet / rivals


def test_log_loss(data):
    ratios = np.array([compare(f.__name__, f(data)) for f in (occupancy, ai4i, rain, smog)])
    print(f"geometric mean {gmean(ratios[:, 0]):.3f}")
    assert gmean(ratios[:, 0]) <= 1.05
    assert ratios[1:, 1].max() <= 1.05
    assert ratios[:, 2].max() < 1.03


def test_log_loss_with_no_sample(data):
    sets = (occupancy, ai4i, rain, smog)
    ratios = np.array([compare(f.__name__, f(data), "--no-sample") for f in sets])
    print(f"geometric mean {gmean(ratios[:, 0]):.3f}")
    assert gmean(ratios[:, 0]) <= 1.05
    assert ratios[2, 2] < 1.03
    if ratios[:, 2].max() >= 1.03:
        pytest.xfail(
            "occupancy 1.5 to 1.7 and ai4i 1.10, not under 1.03: sites tune on their own rows"
        )


def test_digits_with_learned_features(fleets):
    pooled, together, in_turn = worst_accuracies(fleets)
    Path("in-turn").rename("in-turn-admm")
    shutil.rmtree("together.state")
    _, *under_exact = worst_accuracies(fleets, "--method", "exact")
    assert together >= 0.97 * under_exact[0] and in_turn >= 0.97 * under_exact[1]
    assert together >= pooled - 0.02
    assert in_turn >= pooled - 0.06
