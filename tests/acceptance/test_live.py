"""One agent with every default on long streams, and intervals on later periods.

These print figures of docs/performance.md.
"""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy.stats import gmean
from sklearn.metrics import log_loss

from support.fleet import meshfit, meshfit_json
from support.live import replay, teach
from support.public import beijing, bicycles, gas_sensors, house, last_fifth, traffic, turbine

FIRST_ROWS = 336
MONTH_ROWS = 720


def later_periods(data):
    return {
        "gas turbine": (turbine(data, range(2011, 2014)), turbine(data, range(2014, 2016))),
        "CO": gas_sensors(data, "CO(GT)")[0],
        "NO2": gas_sensors(data, "NO2(GT)")[0],
        "appliances": last_fifth(house(data))[0],
        "bike": last_fifth(bicycles(data))[0],
        "traffic": last_fifth(traffic(data))[0],
    }


def start_on(fleets, rows, name, *flags):
    rows.to_csv("first.csv", index=False)
    meshfit("init", "first.csv", "--target", "y", "--agents", 1, *flags, "-o", "init.json")
    Path(name).mkdir()
    fleet = fleets(json.loads(Path("init.json").read_text()), path=f"{name}/fleet.json").start()
    teach(fleet, "a0", rows)
    fleet.wait()
    return fleet


def retrained_monthly(rows):
    inputs, y = rows.drop(columns=["y", "time"]).to_numpy(), rows.y.to_numpy()
    return np.concatenate(
        [
            LGBMRegressor(verbose=-1, n_jobs=1)
            .fit(inputs[:first], y[:first])
            .booster_.predict(inputs[first : first + MONTH_ROWS])
            for first in range(FIRST_ROWS, len(rows), MONTH_ROWS)
        ]
    )


def test_a_live_agent_beats_lightgbm_retrained_monthly(data, fleets):
    streams = {"Beijing": pd.concat(beijing(data)[0]).sort_index()}
    streams |= {name: pd.concat(pair) for name, pair in later_periods(data).items()}
    ratios, coverages = [], []
    for name, whole in streams.items():
        rows = whole[:12000].reset_index(drop=True)
        rows["time"] = pd.date_range("2024-01-01", periods=len(rows), freq="h")
        fleet = start_on(fleets, rows[:FIRST_ROWS], name)
        said = replay(fleet, rows[FIRST_ROWS:], "level=0.95")
        fleet.stop()
        y = rows.y[FIRST_ROWS:]
        assert said.y.notna().all()
        ratios.append(
            np.sqrt(np.mean((said.y - y) ** 2) / np.mean((retrained_monthly(rows) - y) ** 2))
        )
        coverages.append(y.between(said.y_lower, said.y_upper).mean())
        print(f"{name}: {ratios[-1]:.3f} of LightGBM's RMSE, coverage {coverages[-1]:.3f}")
    print(f"geometric mean {gmean(ratios):.3f}")
    assert gmean(ratios) <= 0.9 and max(ratios) <= 1.03
    assert min(coverages) >= 0.93 and max(coverages) <= 0.97


def test_intervals_cover_the_trusted_rows_of_a_later_period(data):
    trusted = []
    for name, (train, test) in later_periods(data).items():
        train.to_csv("train.csv", index=False)
        meshfit("init", "train.csv", "--target", "y", "-o", "fleet.json")
        meshfit("fit", "-c", "fleet.json", "train.csv", "-o", "model.json")
        words = ["predict", "-m", "model.json", "-", "--trust", "--level", 0.95]
        text = meshfit(*words, stdin=test.to_csv(index=False))
        said = pd.read_csv(io.StringIO(text), skip_blank_lines=False).assign(
            actual=test.y.to_numpy()
        )
        ok = said[said.trust == "ok"]
        coverage = ok.actual.between(ok.y_lower, ok.y_upper).mean()
        trusted.append(len(ok) / len(said))
        print(f"{name}: {trusted[-1]:.2f} are ok, and intervals cover {coverage:.3f} of those")
        assert coverage >= 0.85
    assert sum(share >= 0.5 for share in trusted) >= 4


def test_streamed_occupancy_is_as_good_as_the_linear_fit(data, fleets):
    train, *tests = (
        pd.read_csv(data / f"occupancy/{name}.txt.gz")
        .drop(columns="date")
        .rename(columns={"Occupancy": "y"})
        for name in ("datatraining", "datatest", "datatest2")
    )
    test = pd.concat(tests, ignore_index=True)
    said = replay(start_on(fleets, train, "rooms", "--classify"), test)
    test.to_csv("test.csv", index=False)
    linear = meshfit_json("run", "first.csv", "--test", "test.csv", "--target", "y", "--classify")[
        "log_loss"
    ]["linear"]
    streamed = log_loss(test.y, said.y_p_1)
    print(f"streamed {streamed:.4f}, linear fit {linear:.4f}")
    assert streamed <= 1.1 * linear


def test_the_air_quality_files_sentinel_needs_no_flag(data):
    words = ["run", data / "airquality/AirQualityUCI.csv.gz", "--target", "CO(GT)"]
    found, declared = (
        meshfit_json(*words, *flags)["rmse"]["fleet"] for flags in ([], ["--missing", -200])
    )
    print(f"RMSE {found:.3f}, and {declared:.3f} with --missing")
    assert found <= 1.02 * declared
