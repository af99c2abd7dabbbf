"""The error of each kind of feature, as tuned."""

import pandas as pd

from support.fleet import meshfit, meshfit_json


def test_every_random_kind_starts_well_on_sarcos(data):
    rows = pd.read_csv(data / "sarcos" / "sarcos_inv_test.csv.gz").iloc[:, :22]
    rows[rows.index % 5 != 4].to_csv("train.csv", index=False)
    rows[rows.index % 5 == 4].to_csv("test.csv", index=False)
    errors = {}
    for kind in ("fourier", "elm", "layers", "linear"):
        fleet = f"{kind}.json"
        meshfit("init", "train.csv", "--target", "tau1", "--features", kind, "-o", fleet)
        meshfit("fit", "-c", fleet, "train.csv", "-o", "model.json")
        errors[kind] = meshfit_json("score", "--model", "model.json", "test.csv")["rmse"]
    print(errors)
    linear = errors.pop("linear")
    assert max(errors.values()) < 0.85 * linear
