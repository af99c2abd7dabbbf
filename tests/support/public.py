"""The public data sets, as tables whose target is `y`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Pairs = list[tuple[pd.DataFrame, pd.DataFrame]]

AIR = ["PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM"]
TURBINE = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP", "CO", "y"]
RENTALS = ["yr", "mnth", "hr", "holiday", "weekday", "workingday", "weathersit"]


def cut(rows: pd.DataFrame, is_test: Any) -> Pairs:
    """One agent's rows to learn, and its rows to test."""
    return [(rows[~is_test], rows[is_test])]


def fifth(rows: pd.DataFrame, pieces: int) -> Pairs:
    """Cuts the rows into equal pieces, and holds out every fifth piece."""
    return cut(rows, np.arange(len(rows)) * pieces // len(rows) % 5 == 4)


def last_fifth(rows: pd.DataFrame) -> Pairs:
    return cut(rows, np.arange(len(rows)) >= len(rows) * 4 // 5)


def beijing(data: Path) -> Pairs:
    pairs = []
    for file in sorted(data.glob("beijing/*.gz")):
        rows = pd.read_csv(file).rename(columns={"PM2.5": "y"}).dropna(subset=[*AIR, "y"])
        pairs += cut(rows[[*AIR, "y"]], (rows.No - 1) // 24 % 5 == 4)
    return pairs


def robot_arm(data: Path) -> pd.DataFrame:
    rows = pd.read_csv(data / "sarcos/sarcos_inv_test.csv.gz")
    return rows.iloc[:, :21].assign(y=rows.tau1)


def house(data: Path, with_hour: bool = True) -> pd.DataFrame:
    rows = pd.read_csv(data / "appliances/energydata_complete.csv.gz")
    times = pd.to_datetime(rows.pop("date"))
    rows["y"] = rows.pop("Appliances")
    turn = (times - times.dt.normalize()) / pd.Timedelta(days=1) * 2 * np.pi
    return rows.assign(hour_sin=np.sin(turn), hour_cos=np.cos(turn)) if with_hour else rows


def turbine(data: Path, years: range) -> pd.DataFrame:
    files = [data / f"gasturbine/gt_{year}.csv.gz" for year in years]
    return pd.concat(pd.read_csv(file, names=TURBINE) for file in files).drop(columns="CO")


def bicycles(data: Path) -> pd.DataFrame:
    rows = pd.read_csv(data / "bike/hour.csv.gz").dropna(subset="cnt")
    return rows[[*RENTALS, "temp", "atemp", "hum", "windspeed"]].assign(y=rows.cnt).astype(float)


def traffic(data: Path) -> pd.DataFrame:
    rows = pd.read_csv(data / "metro/Metro_Interstate_Traffic_Volume.csv.gz")
    time_of = pd.to_datetime(rows.date_time).dt
    clock = {"hr": time_of.hour, "wd": time_of.day_of_week, "doy": time_of.day_of_year}
    return rows[["temp", "rain_1h", "snow_1h", "clouds_all"]].assign(**clock, y=rows.traffic_volume)


def gas_sensors(data: Path, target: str) -> Pairs:
    """The first 30 days are learned."""
    file = data / "airquality/AirQualityUCI.csv.gz"
    rows = pd.read_csv(file, sep=";", decimal=",").replace(-200, np.nan)
    rows = rows.filter(regex="^(PT08.*|T|RH|AH)$").assign(y=rows[target]).dropna()
    return cut(rows, rows.index >= 720)
