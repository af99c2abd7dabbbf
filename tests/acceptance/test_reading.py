"""The public data sets are read unedited, and give the numbers that pandas reads from them."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd

from support.fleet import meshfit


def read_inputs(path, inputs, target, **model):
    """The inputs of the rows that meshfit would learn from the file."""
    addresses = {"gossip": "127.0.0.1:7401", "http": "127.0.0.1:7402", "feed": "127.0.0.1:7403"}
    model |= {"inputs": inputs, "targets": [target], "features": {"kind": "linear"}}
    fleet = {"version": 1, "model": model, "agents": [{"id": "a0", **addresses}]}
    Path("fleet.json").write_text(json.dumps(fleet))
    text = meshfit("features", "-c", "fleet.json", path)
    rows = pd.read_csv(io.StringIO(text)).to_numpy()[:, 1:]
    print(f"{path.name}: {len(rows)} rows")
    return rows


def test_air_quality(data):
    path = data / "airquality" / "AirQualityUCI.csv.gz"
    names = ["PT08.S1(CO)", "C6H6(GT)", "T", "RH", "AH"]
    table = pd.read_csv(path, sep=";", decimal=",")
    table = table.replace(-200, np.nan).dropna(subset=[*names, "CO(GT)"])
    time = pd.to_datetime(table["Date"] + table["Time"], format="%d/%m/%Y%H.%M.%S").dt
    derived = [{"name": kind, "derive": kind} for kind in ("hour", "weekday")]
    found = read_inputs(
        path,
        [{"name": name} for name in names] + derived,
        {"name": "CO(GT)"},
        missing=["-200"],
        time={"columns": ["Date", "Time"]},
    )
    np.testing.assert_allclose(
        found, np.column_stack([table[names], time.hour, time.day_of_week]), rtol=1e-14
    )


def test_appliances(data):
    path = data / "appliances" / "energydata_complete.csv.gz"
    table = pd.read_csv(path).iloc[:, 2:]
    found = read_inputs(path, [{"name": name} for name in table], {"name": "Appliances"})
    np.testing.assert_allclose(found, table, rtol=1e-14)


def test_beijing_lags(data):
    path = min((data / "beijing").glob("*.gz"))
    level = pd.read_csv(path)["PM2.5"]
    expected = pd.concat([level, level.shift(24), level.shift(-1)], axis=1).dropna()
    found = read_inputs(
        path,
        [{"name": f"lag{lag}", "column": "PM2.5", "lag": lag} for lag in (0, 24)],
        {"name": "PM2.5", "ahead": 1},
        time={"columns": ["year", "month", "day", "hour"], "step_seconds": 3600},
    )
    np.testing.assert_allclose(found, expected.iloc[:, :2], rtol=1e-14)
