"""The studies' figures in docs/performance.md."""

import numpy as np
import pytest

from support.fleet import meshfit_json


def test_consensus_on_appliances(data):
    rows = data / "appliances" / "energydata_complete.csv.gz"
    study = meshfit_json("study", "consensus", rows, "--target", "Appliances", "--runs", 1000)
    print(study)
    assert (study["rows"], study["inputs"]) == (19735, 27)
    assert [study[key] for key in ("lambda_min", "step", "bound")] == pytest.approx(
        [-0.76, 0.03, 4.6875]
    )
    assert all(1.3 < point["second_moment"] < 1.7 for point in study["points"][2:])
    runs, errors = np.log([[p["runs"], p["mean_error_l1"]] for p in study["points"]]).T
    assert np.polyfit(runs, errors, 1)[0] == pytest.approx(-0.5, abs=0.05)
    best = min(study["sweep"], key=lambda point: point["contraction"])
    assert best["step"] == pytest.approx(0.03)
    assert best["contraction"] == pytest.approx(0.88, abs=0.01)


def test_moving_objects_over_500_seeds():
    study = meshfit_json("study", "moving-objects", "--runs", 500)
    print(study)
    for features in ("one-layer", "deep"):
        points = [point for point in study["prediction_error"] if point["features"] == features]
        for estimator in ("least_squares", "ridge", "lasso"):
            assert all(np.diff([point[estimator] for point in points]) < 0)
    assert study["sparse"][-1]["found"] == pytest.approx(1)
    assert study["sparse"][-1]["spurious"] < 1
    stationary = study["coverage"][0]
    assert stationary["classical"] < 0.8
    assert 0.90 <= stationary["fit"] <= 0.97
    assert 0.90 <= stationary["streaming"] <= 0.97
    assert stationary["median_gap"] < 0.15
