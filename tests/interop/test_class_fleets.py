"""Fleets on classes that a model can almost tell apart, where undamped steps run away."""

import numpy as np
import pandas as pd
import pytest

from support.fleet import meshfit_json


@pytest.mark.parametrize(("shares", "agents"), [([0.3, 0.8], 2), ([0.5], 3)])
@pytest.mark.parametrize("order", ["in time", "by class"])
def test_every_agent_ends_near_the_pooled_fit(shares, agents, order):
    random = np.random.default_rng(1)
    angles = np.arange(4000)[:, None] / 7 * [1, 2] + random.normal(size=2)
    a, b = (np.sin(angles) + random.normal(0, 0.02, angles.shape)).T
    level = np.sin(a) + b * b / 2 + random.normal(0, 0.1, len(a))
    rows = pd.DataFrame({"a": a, "b": b, "y": np.searchsorted(np.quantile(level, shares), level)})
    train = rows[:3200] if order == "in time" else rows[:3200].sort_values("y", kind="stable")
    train.to_csv("train.csv", index=False)
    rows[3200:].to_csv("test.csv", index=False)
    flags = ["--classify", "--inputs", "a,b", "--count", 96, "--agents", agents]
    found = meshfit_json("run", "train.csv", "--test", "test.csv", "--target", "y", *flags)
    assert found["log_loss"]["worst_agent"] < 1.1 * found["log_loss"]["pooled"]
