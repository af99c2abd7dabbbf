"""Certified coefficients and interval coverage in real fleets."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import meshfit, meshfit_json, wait_until

CERTIFIED = ["Norris", "Pontius", "NoInt1", "NoInt2", "Longley"]
HARD = ["Filip", "Wampler1", "Wampler2", "Wampler3", "Wampler4", "Wampler5"]
BEIJING_INPUTS = "PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,RAIN,WSPM"


def read_nist(path):
    """The rows, with powers of x as columns, and the certified coefficients."""
    lines = path.read_text().splitlines()
    found = [re.match(r"\s*B(\d+)\s+(\S+)", line) for line in lines[30:60]]
    certified = {int(match[1]): float(match[2]) for match in found if match}
    values = np.array([line.split() for line in lines[60:] if line.strip()], dtype=float)
    x = values[:, 1:]
    if x.shape[1] == 1:
        x = x ** np.arange(1, max(certified) + 1)
    table = pd.DataFrame(x, columns=[f"x{i + 1}" for i in range(x.shape[1])])
    return table.assign(y=values[:, 0]), certified


def model_after(fleet, parts):
    fleet.start(*fleet.ids)
    for agent, part in zip(fleet.ids, parts, strict=True):
        part.to_csv("part.csv", index=False)
        fleet.feed(agent, "part.csv")
    rows = sum(map(len, parts))
    for agent in fleet.ids:
        wait_until(lambda agent=agent: fleet.get(agent, "/v1/model")["rows"] == rows)
    return [fleet.get(agent, "/v1/model") for agent in fleet.ids]


@pytest.mark.parametrize("standardised", [True, False])
@pytest.mark.parametrize("name", CERTIFIED + HARD)
def test_nist_through_a_fleet_of_three(data, fleets, name, standardised):
    table, certified = read_nist(data / "nist" / f"{name}.dat")
    intercept = 0 in certified
    center = table.mean() * (standardised and intercept)
    scale = table.std() ** standardised
    *inputs, target = [{"name": c, "center": center[c], "scale": scale[c]} for c in table]
    model = {"inputs": inputs, "targets": [target], "intercept": intercept}
    learning = {"method": "exact", "penalty": {"kind": "none"}}
    fleet = fleets({"model": model | {"features": {"kind": "linear"}}, "learning": learning}, 3)
    parts = [table.iloc[rows] for rows in np.array_split(np.arange(len(table)), 3)]
    models = model_after(fleet, parts)
    assert all(other["coefficients"] == models[0]["coefficients"] for other in models)

    theta = np.array(models[0]["coefficients"][0]) * scale["y"]
    slopes = theta[intercept:] / scale.to_numpy()[:-1]
    offset = center["y"] + theta[0] - slopes @ center.to_numpy()[:-1]
    ours = np.array([offset, *slopes])[not intercept :]
    digits = -np.log10(max(np.abs(ours / list(certified.values()) - 1).max(), 1e-15))
    warning = models[0].get("warning", "")
    print(f"\n{name}, {'standardised' if standardised else 'raw'}: {digits:.1f} digits. {warning}")
    if name in CERTIFIED:
        assert digits >= 10
        assert not warning
    else:
        assert digits >= 6 or "ill-conditioned" in warning
        assert digits >= 5 or name == "Filip"
        assert all(digits >= int(sure) for sure in re.findall(r"as few as (\d+)", warning))


def covered(fleet, test, target):
    test.to_csv("test.csv", index=False)
    words = ["-c", fleet.path, "--agent", "a0", "test.csv", "--level", 0.95]
    bounds = pd.read_csv(io.StringIO(meshfit("predict", *words)))
    actual = test[target].to_numpy()
    inside = (bounds[f"{target}_lower"] <= actual) & (actual <= bounds[f"{target}_upper"])
    score = meshfit_json("score", *words)["targets"][target]
    assert score["coverage"] == pytest.approx(inside.mean())
    return inside, bounds[target], score["rmse"]


def tuned_fleet(fleets, parts, *flags):
    names = [f"train-{i}.csv" for i in range(len(parts))]
    for part, name in zip(parts, names, strict=True):
        part.to_csv(name, index=False)
    meshfit("init", *names, *flags, "--agents", len(parts), "-o", "tuned.json")
    fleet = fleets(json.loads(Path("tuned.json").read_text()))
    model_after(fleet, parts)
    return fleet


@pytest.mark.parametrize(("noise", "each"), [(0.1, 5000), (10, 5000), (0.1, 500)])
def test_intervals_cover_simulated_rows(fleets, noise, each):
    def simulated(seed, rows):
        text = meshfit("simulate", "--rows", rows, "--seed", seed, "--noise", noise)
        return pd.read_csv(io.StringIO(text))

    fleet = tuned_fleet(fleets, [simulated(seed, each) for seed in (1, 2, 3)], "--target", "y")
    inside, _, _ = covered(fleet, simulated(4, 50_000), "y")
    print(f"\nnoise {noise}, 3 x {each} rows: {inside.mean():.1%} covered")
    assert 0.93 <= inside.mean() <= 0.97


def test_intervals_cover_beijing_at_every_level(data, fleets):
    columns = ["No", "PM2.5", *BEIJING_INPUTS.split(",")]
    stations = [pd.read_csv(p)[columns].dropna() for p in sorted(data.glob("beijing/*.gz"))]
    held = [(station["No"] - 1) // 24 % 5 == 4 for station in stations]
    train = [station[~test] for station, test in zip(stations, held, strict=True)]
    test = pd.concat(station[test] for station, test in zip(stations, held, strict=True))
    fleet = tuned_fleet(fleets, train, "--target", "PM2.5", "--inputs", BEIJING_INPUTS)
    inside, level, rmse = covered(fleet, test, "PM2.5")
    high, low = inside[level > 150].mean(), inside[level < 35].mean()
    print(
        f"\nRMSE {rmse:.2f}; covered {inside.mean():.1%}, above 150 {high:.1%}, below 35 {low:.1%}"
    )
    assert 0.93 <= inside.mean() <= 0.97
    assert high >= 0.90
