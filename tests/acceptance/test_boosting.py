"""Fleets with every default, beside LightGBM with its defaults on the pooled rows.

These print the figures in docs/performance.md.
"""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy.stats import gmean
from sklearn.linear_model import LinearRegression

from support.fleet import BIN, meshfit_json
from support.public import (
    beijing,
    bicycles,
    fifth,
    gas_sensors,
    house,
    last_fifth,
    robot_arm,
    traffic,
    turbine,
)


def compare(name, pairs, *flags):
    """The fleet's RMSE over LightGBM's, and over a linear fit's."""
    words = []
    for number, (train, test) in enumerate(pairs):
        train.to_csv(f"train-{number}.csv", index=False)
        test.to_csv(f"test-{number}.csv", index=False)
        words += [f"train-{number}.csv", "--test", f"test-{number}.csv"]
    answer = meshfit_json("run", *words, "--target", "y", *flags)
    assert answer["converged"]
    fleet = answer["rmse"]["worst_agent"]
    train, test = (pd.concat(side) for side in zip(*pairs, strict=True))
    rivals = []
    for rival in (LGBMRegressor(verbose=-1, n_jobs=1), LinearRegression()):
        predicted = rival.fit(train.drop(columns="y"), train.y).predict(test.drop(columns="y"))
        rivals.append(np.sqrt(np.mean((predicted - test.y) ** 2)))
    print(f"{name}: fleet {fleet:.4g}, LightGBM {rivals[0]:.4g}, linear {rivals[1]:.4g}")
    return fleet / np.array(rivals)


@pytest.mark.parametrize(("start", "bound"), [([], 0.97), (["--no-sample"], 1.00)])
def test_on_rows_of_the_same_period(data, start, bound):
    arm, rooms = robot_arm(data), house(data, with_hour=False)
    ratios = np.array(
        [
            compare("beijing", beijing(data), *start),
            compare("sarcos", fifth(arm, len(arm)), "--tune", "rows", *start),
            compare("appliances, by rows", fifth(rooms, len(rooms)), "--tune", "rows", *start),
            compare("appliances", fifth(house(data), 50), *start),
            compare("gas turbine", fifth(turbine(data, range(2011, 2016)), 50), *start),
            compare("bike", fifth(bicycles(data), 50), *start),
            compare("metro", fifth(traffic(data), 50), *start),
        ]
    )
    print(ratios[:, 0].round(3), f"geometric mean {gmean(ratios[:, 0]):.3f}")
    assert gmean(ratios[:, 0]) <= bound
    assert start or ratios[:, 0].max() <= 1.10


@pytest.mark.parametrize(("start", "bound"), [([], 0.93), (["--no-sample"], 0.92)])
def test_on_a_later_period(data, start, bound):
    years = [(turbine(data, range(2011, 2014)), turbine(data, range(2014, 2016)))]
    ratios = np.array(
        [
            compare("gas turbine", years, *start),
            compare("CO", gas_sensors(data, "CO(GT)"), *start),
            compare("NO2", gas_sensors(data, "NO2(GT)"), *start),
            compare("appliances", last_fifth(house(data)), *start),
            compare("bike", last_fifth(bicycles(data)), *start),
            compare("metro", last_fifth(traffic(data)), *start),
        ]
    )
    print(ratios.T.round(3), f"geometric mean {gmean(ratios[:, 0]):.3f}")
    assert gmean(ratios[:, 0]) <= bound
    assert start or ratios[:, 1].max() <= 1.3


def cost_of_init(files, *flags):
    """Seconds of processor time, which bound those on an idle machine, and the peak in MB."""
    command = [BIN / "meshfit", "init", *files, "--target", "PM2.5", "--agents", "12", *flags]
    with subprocess.Popen([*command, "-o", "fleet.json"], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000
    print(f"{len(files)} files {flags}: {seconds:.1f} s, {megabytes:.0f} MB")
    return seconds, megabytes


def test_init_is_quick_and_more_rows_cost_only_their_reading(data):
    files = sorted(data.glob("beijing/*.gz"))
    seconds, megabytes = cost_of_init(files)
    assert seconds <= 30
    assert megabytes <= 500
    reading, _ = cost_of_init(10 * files, "--features", "linear")
    more_seconds, more_megabytes = cost_of_init(10 * files)
    assert more_seconds <= 30 + reading
    assert more_megabytes <= 500
