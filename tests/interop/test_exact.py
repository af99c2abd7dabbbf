"""The exact method against scikit-learn and statsmodels, through real agents and `fit`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LassoLars, LinearRegression, Ridge

from support.fleet import meshfit, wait_until

ROWS = 1800
FILES = ["a0.csv", "a1.csv", "a2.csv"]
TARGETS = [{"name": "y", "center": 50, "scale": 20}, {"name": "z", "center": 0, "scale": 0.5}]
FOURIER = {"kind": "fourier", "count": 96, "lengthscale": 2.5, "linear": True, "linear_gain": 30}


def autoregression(random, columns):
    values = random.normal(size=(ROWS, columns))
    for row in range(1, ROWS):
        values[row] = 0.8 * values[row - 1] + 0.6 * values[row]
    return values


@pytest.fixture
def rows():
    """Dependent rows, written whole and in three parts."""
    random = np.random.default_rng(1)
    x, noise = autoregression(random, 3), autoregression(random, 2)
    table = pd.DataFrame(x + [0, 1, 0], columns=["x1", "x2", "x3"])
    table["y"] = 50 + 20 * (np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + 0.1 * noise[:, 0])
    table["z"] = 0.3 * np.abs(x[:, 1]) + 0.1 * noise[:, 1]
    table.to_csv("all.csv", index=False)
    for part, name in enumerate(FILES):
        table.iloc[part * ROWS // 3 : (part + 1) * ROWS // 3].to_csv(name, index=False)
    return table


def document(features, **learning):
    inputs = [{"name": name} for name in ("x1", "x2", "x3")]
    return {
        "model": {"inputs": inputs, "targets": TARGETS, "features": features},
        "learning": {"method": "exact", "tick_ms": 10, **learning},
    }


def table_of(*words):
    return pd.read_csv(io.StringIO(meshfit(*words)))


def design_of(fleet):
    return table_of("features", "-c", fleet.path, "all.csv").to_numpy()


def scaled(table, target):
    return (table[target["name"]].to_numpy() - target["center"]) / target["scale"]


def fit(fleet, *files):
    meshfit("fit", "-c", fleet.path, *files, "-o", "model.json")
    return json.loads(Path("model.json").read_text())


def await_all_rows(fleet):
    for agent in fleet.ids:
        wait_until(lambda agent=agent: fleet.get(agent, "/v1/model")["rows"] == ROWS)


def power_gap(design, y, theta, strength, s):
    pull = design.T @ (y - design @ theta) / len(y)
    push = strength * s * np.sign(theta) * np.abs(theta) ** (s - 1)
    push[0] = 0
    return np.abs(pull - push).max()


def test_every_agent_holds_the_pooled_fit_under_each_penalty_in_turn(fleets, rows):
    fleet = fleets(document(FOURIER), 3)
    design = design_of(fleet)
    fleet.start(*fleet.ids)
    for agent, name in zip(fleet.ids, FILES, strict=True):
        fleet.feed(agent, name)
    await_all_rows(fleet)

    cases = [
        ("ridge", 1e-4, Ridge(alpha=1e-4, solver="svd"), 1e-6),
        ("lasso", 1e-2, LassoLars(alpha=1e-2, max_iter=10_000), 1e-4),
        ("lasso", 1e-4, LassoLars(alpha=1e-4, max_iter=10_000), 1e-4),
        ("power", 1e-4, None, 1e-9),
    ]
    for kind, strength, peer, tolerance in cases:
        fleet.stop()
        exponent = {} if peer else {"s": 1.2}
        fleet.document["learning"]["penalty"] = {"kind": kind, "lambda": strength, **exponent}
        fleet.save()
        fleet.start(*fleet.ids)
        await_all_rows(fleet)
        worst = 0
        for agent in fleet.ids:
            theta = np.array(fleet.get(agent, "/v1/model")["coefficients"])
            predicted = table_of("predict", "-c", fleet.path, "--agent", agent, "all.csv")
            for target, coefficients in zip(TARGETS, theta, strict=True):
                y = scaled(rows, target)
                if peer:
                    expected = peer.fit(design[:, 1:], y).predict(design[:, 1:])
                    worst = max(worst, np.abs(scaled(predicted, target) - expected).max())
                else:
                    worst = max(worst, power_gap(design, y, coefficients, strength, 1.2))
        print(f"{kind} {strength}: {worst:.1e}")
        assert worst < tolerance


def test_automatic_ridge_minimises_generalised_cross_validation(fleets, rows):
    fleet = fleets(document(FOURIER), 1)
    design = design_of(fleet)[:, 1:]
    left, singular, _ = np.linalg.svd(design - design.mean(0), full_matrices=False)
    y = scaled(rows, TARGETS[1])
    y -= y.mean()

    def score(strength):
        kept = singular**2 / (singular**2 + strength)
        return ((y - left @ (kept * (left.T @ y))) ** 2).sum() / (ROWS - 1 - kept.sum()) ** 2

    best = min(score(strength) for strength in np.logspace(-5, 5, 300))
    assert score(fit(fleet, "all.csv")["lambda"][1]) <= best * (1 + 1e-9)


def test_a_rank_deficient_fit_is_the_minimum_norm_one(fleets, rows):
    rows["x3"] = 2 * rows["x1"] - 5 * rows["x2"] + 1
    rows.to_csv("all.csv", index=False)
    fleet = fleets(document({"kind": "linear"}, penalty={"kind": "none"}), 1)
    model = fit(fleet, "all.csv")
    peer = LinearRegression().fit(design_of(fleet)[:, 1:], scaled(rows, TARGETS[0]))
    np.testing.assert_allclose(model["coefficients"][0], [peer.intercept_, *peer.coef_], atol=1e-10)
    assert "rank-deficient" in model["warning"]


@pytest.mark.parametrize("features", [{"kind": "linear"}, FOURIER | {"count": 20}])
@pytest.mark.parametrize("lags", [0, 25])
def test_standard_errors_equal_those_of_statsmodels(fleets, rows, features, lags):
    robust = {"hac_lags": lags} if lags else {}
    fleet = fleets(document(features, penalty={"kind": "none"}, **robust), 1)
    design = design_of(fleet)
    options = {"maxlags": lags, "use_correction": False}
    within_files = options | {"groups": np.arange(ROWS) // (ROWS // 3)}
    for files, kind, settings in [
        (["all.csv"], "HAC", options),
        (FILES, "hac-panel", within_files),
    ]:
        errors = fit(fleet, *files)["standard_errors"]
        for target, ours in zip(TARGETS, errors, strict=True):
            peer = sm.OLS(scaled(rows, target), design)
            theirs = (peer.fit(cov_type=kind, cov_kwds=settings) if lags else peer.fit()).bse
            print(f"lags {lags}: {np.abs(ours / theirs - 1).max():.1e}")
            np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_ridge_standard_errors_are_the_sandwich(fleets, rows):
    for lags in (0, 10):
        robust = {"hac_lags": lags} if lags else {}
        fleet = fleets(document(FOURIER, penalty={"kind": "ridge", "lambda": 3}, **robust), 1)
        design, y = design_of(fleet), scaled(rows, TARGETS[0])
        gram = design.T @ design
        bread = np.linalg.inv(gram + 3 * np.diag([0] + [1] * (len(gram) - 1)))
        errors = y - design @ bread @ design.T @ y
        meat = gram * (errors @ errors) / (ROWS - np.trace(bread @ gram))
        if lags:
            meat = sm.stats.sandwich_covariance.S_hac_simple(design * errors[:, None], lags)
        ours = fit(fleet, "all.csv")["standard_errors"][0]
        np.testing.assert_allclose(ours, np.sqrt(np.diag(bread @ meat @ bread)), rtol=1e-6)


def test_intervals_of_a_small_fit_equal_those_of_statsmodels(fleets, rows):
    rows[:12].to_csv("few.csv", index=False)
    fleet = fleets(document({"kind": "linear"}, penalty={"kind": "none"}), 1)
    fit(fleet, "few.csv")
    ours = table_of("predict", "--model", "model.json", "all.csv", "--level", 0.9, "--trust")
    design = design_of(fleet)
    theirs = sm.OLS(rows["y"][:12], design[:12]).fit().get_prediction(design).conf_int(True, 0.1)
    bounds, is_ok = ours[["y_lower", "y_upper"]].to_numpy(), ours.trust == "ok"
    assert 0.5 < is_ok.mean() < 1  # twelve rows leave some of the others in doubt
    assert (np.diff(bounds[~is_ok]) > np.diff(theirs[~is_ok])).all()
    np.testing.assert_allclose(bounds[is_ok], theirs[is_ok], atol=1e-8)
