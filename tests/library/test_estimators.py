"""The estimators, as scikit-learn and its users expect them."""

import io

import numpy as np
import pandas as pd
import pytest
from meshfit import MeshfitClassifier, MeshfitError, MeshfitRegressor
from sklearn.datasets import load_iris, make_friedman1, make_moons
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from support.fleet import meshfit

pytestmark = pytest.mark.filterwarnings("ignore::meshfit.MeshfitWarning")


# tests/acceptance runs them with the default count, which takes several times as long.
@parametrize_with_checks([MeshfitRegressor(count=64), MeshfitClassifier(count=64)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_regressor_beats_a_ridge_in_a_pipeline():
    X, y = make_friedman1(600, n_features=5, noise=0.5, random_state=0)
    ours = cross_val_score(make_pipeline(StandardScaler(), MeshfitRegressor(count=256)), X, y, cv=3)
    assert ours.min() > 0.9 > cross_val_score(Ridge(), X, y, cv=3).max()


def test_saved_files_give_the_client_the_same_predictions(readings):
    readings.to_csv("rows.csv", index=False)
    X = readings.drop(columns="power")
    regressor = MeshfitRegressor(count=64, options={"derive": "hour"}).fit(X, readings["power"])
    regressor.save_fleet("fleet.json")
    regressor.save_model("saved.json")
    meshfit("fit", "-c", "fleet.json", "rows.csv", "-o", "refitted.json")
    for model in "saved.json", "refitted.json":
        theirs = pd.read_csv(io.StringIO(meshfit("predict", "--model", model, "rows.csv")))
        np.testing.assert_allclose(regressor.predict(X), theirs["power"], rtol=0, atol=1e-9)


def test_rows_unlike_any_that_were_fitted_get_an_answer(readings):
    X = readings.dropna()[["temp", "wind"]].rename(columns={"temp": "Y"})
    regressor = MeshfitRegressor(count=16).fit(X, readings.dropna()["power"].to_numpy())
    odd = pd.DataFrame({"Y": [np.nan, 1e6, 10, 10], "wind": ["N", "N", "new", None]})
    assert np.isfinite(regressor.predict(odd)).all()


def test_the_classifier_beats_a_logistic_regression_in_a_pipeline():
    X, y = make_moons(600, noise=0.15, random_state=0)
    ours = cross_val_score(make_pipeline(StandardScaler(), MeshfitClassifier(count=64)), X, y, cv=3)
    assert ours.min() > 0.95 > cross_val_score(LogisticRegression(), X, y, cv=3).max()


def test_rows_may_be_sorted_by_their_class():
    X, y = load_iris(return_X_y=True)
    assert cross_val_score(MeshfitClassifier(count=64), X, y, cv=3).mean() > 0.93


def test_probabilities_are_the_clients_in_the_order_of_the_classes(readings):
    """As text, 10 comes before 9; the model has them the other way round."""
    X = readings[["temp", "load, kW", "wind"]]
    y = pd.cut(readings["power"], [0, 58, 66, 999], labels=["9", "10", "high"]).rename("band")
    classifier = MeshfitClassifier(count=32).fit(X, y)
    assert list(classifier.classes_) == ["10", "9", "high"]
    classifier.save_fleet("fleet.json")
    X.assign(band=y).to_csv("rows.csv", index=False)
    meshfit("fit", "-c", "fleet.json", "rows.csv", "-o", "model.json")
    theirs = pd.read_csv(io.StringIO(meshfit("predict", "--model", "model.json", "rows.csv")))
    expected = theirs[["band_p_10", "band_p_9", "band_p_high"]]
    np.testing.assert_allclose(classifier.predict_proba(X), expected, rtol=0, atol=1e-9)
    assert list(classifier.predict(X)) == list(theirs["band"])
    assert list(classifier.model_.predict(X)["band"]) == list(theirs["band"])
    with pytest.raises(MeshfitError, match="row 1 of X"):
        classifier.predict(X[:2].assign(temp=[1, "warm"]))
    with pytest.raises(MeshfitError, match="''"):
        classifier.fit(X, y.cat.rename_categories({"high": ""}))


def test_a_spreadsheets_names_and_durations_are_taken_as_they_are():
    a, b = np.random.default_rng(3).normal(size=(2, 100))
    X = pd.DataFrame({" flow\n(l/s) ": a, "run time": pd.to_timedelta(60 * b, unit="s")})
    regressor = MeshfitRegressor(features="linear").fit(X[:80], (a + b)[:80])
    assert regressor.score(X[80:], (a + b)[80:]) > 0.999
    assert X["run time"].dtype.kind == "m"


def test_dates_are_no_inputs_and_texts_that_look_like_numbers_are_categories():
    hours = pd.date_range("2024-01-01", periods=100, freq="h")
    X = pd.DataFrame({"day": hours.date, "clock": hours.time, "line": ["1", "2", "3", "2b"] * 25})
    y = np.tile([0, 5, 1, 3], 25)
    assert MeshfitRegressor(features="linear").fit(X, y).score(X, y) > 0.999


REGIONS = {"NA": 0, "EU": 10, "a": 20, "A": 30, " a": 40, "null": 50, "unavailable": 60, "1": 70}


@pytest.mark.parametrize("dtype", ["category", "str", object])
def test_categories_are_taken_as_they_are(dtype):
    X = pd.DataFrame({"region": [*REGIONS] * 30}, dtype=dtype)
    regressor = MeshfitRegressor(features="linear", alpha=1e-6)
    regressor.fit(X, np.tile([*REGIONS.values()], 30))
    np.testing.assert_allclose(regressor.predict(X[:8]), [*REGIONS.values()], atol=0.01)
    assert regressor.predict(X[:1]) == pytest.approx([0], abs=0.01)


def test_labels_are_taken_as_they_are():
    X = np.repeat(np.eye(4), 25, axis=0) + np.random.default_rng(4).normal(0, 0.05, (100, 4))
    y = np.repeat(["NA", "a", "A", "null"], 25)
    assert list(MeshfitClassifier(features="linear").fit(X, y).predict(X)) == list(y)


def test_the_answer_for_a_row_is_the_same_beside_any_others():
    random = np.random.default_rng(5)
    time = pd.date_range("2024-01-01", periods=600, freq="min")
    slow = np.sin(np.arange(600) / 30)
    X = pd.DataFrame({"time": time, "slow": slow, "side": np.where(slow > 0, "up", "down")})
    X = X.mask(random.random(X.shape) < [0, 0.1, 0.1])
    regressor = MeshfitRegressor(count=32).fit(X, 3 * slow)
    in_order = regressor.predict(X)
    order = random.permutation(600)
    np.testing.assert_allclose(regressor.predict(X.iloc[order]), in_order[order], atol=1e-5)
    gaps = np.flatnonzero(X.isna().any(axis=1))[:20]
    alone = [regressor.predict(X.iloc[[row]])[0] for row in gaps]
    np.testing.assert_allclose(alone, in_order[gaps], atol=1e-5)


def test_too_many_columns_are_refused_before_any_is_looked_at():
    X = np.random.default_rng(6).normal(size=(20, 5000))
    with pytest.raises(MeshfitError, match="5000 inputs are past the limit of 4096"):
        MeshfitRegressor().fit(X, X[:, 0])
