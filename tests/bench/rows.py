"""The rows that are timed, as files in the working folder, and fleet files for them."""

import functools
import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.job import client, init

INPUTS = 28
FEATURES = 256
LENGTHSCALE = 3.0
TARGET = "PM2.5"


@functools.cache
def simulated(rows: int, inputs: int = INPUTS) -> Path:
    path = f"rows-{rows}-{inputs}.csv"
    client("simulate", "--rows", rows, "--inputs", inputs, output=path)
    return Path(path)


def plain(method: str, inputs: int = INPUTS) -> dict[str, Any]:
    """Fourier features alone, for simulated rows."""
    learning: dict[str, Any] = {"method": method}
    if method != "consensus":
        learning |= {"penalty": {"kind": "ridge", "lambda": 1}, "guard": False}
    return {
        "model": {
            "inputs": [{"name": f"x{i + 1}", "center": 0.5} for i in range(inputs)],
            "targets": [{"name": "y"}],
            "features": {"kind": "fourier", "count": FEATURES, "lengthscale": LENGTHSCALE},
        },
        "learning": learning,
        "topology": {"graph": "ring"},
    }


@functools.cache
def meters(series: int, hours: int) -> Path:
    """Hourly loads of many devices, in order of time."""
    random = np.random.default_rng(1)
    hour = np.arange(hours)[:, np.newaxis]
    phases, sizes = random.uniform(0, 6, series), random.uniform(1, 3, series)
    load = sizes * (2 + np.sin(hour / 24 * 2 * np.pi + phases))
    columns = {
        "time": pd.date_range("2024-01-01", periods=hours, freq="h").repeat(series),
        "meter": np.tile([f"m{i}" for i in range(series)], hours),
        "load": (load + random.normal(0, 0.2, load.shape)).ravel().round(3),
    }
    path = Path(f"meters-{series}-{hours}.csv")
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


@functools.cache
def forecast() -> dict[str, Any]:
    flags = ["--series=meter", "--ahead=1", "--lags=1,2,24", "--derive=hour", "--agents=1"]
    return init(meters(100, 200), "--target=load", *flags)


@functools.cache
def stations() -> list[Path]:
    """Beijing's twelve, each as plain text."""
    packed = sorted(Path(os.environ["MESHFIT_DATA"]).glob("beijing/*.csv.gz"))
    assert packed, "this benchmark needs `make bench DATA=FOLDER`"
    for file in packed:
        Path(file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    return [Path(file.stem) for file in packed]


@functools.cache
def beijing() -> Path:
    headers, bodies = zip(*(file.read_text().split("\n", 1) for file in stations()), strict=True)
    path = Path("beijing.csv")
    path.write_text(f"{headers[0]}\n{''.join(bodies)}")
    return path


@functools.cache
def beijing_fleet() -> dict[str, Any]:
    """What init chooses by itself."""
    document = init(*stations(), "--target", TARGET)
    Path("made.json").rename("beijing.json")
    return document


@functools.cache
def beijing_model() -> Path:
    beijing_fleet()
    client("fit", "-c", "beijing.json", beijing(), "-o", "beijing-model.json")
    return Path("beijing-model.json")


def read(path: Path, columns: list[str]) -> pd.DataFrame:
    """As fast as pandas can, with text as categories."""
    table = pd.read_csv(path, engine="pyarrow", usecols=columns)[columns]
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


def beijing_inputs() -> list[str]:
    inputs = beijing_fleet()["model"]["inputs"]
    return [*dict.fromkeys(c.get("column", c["name"]) for c in inputs if "derive" not in c)]


def beijing_frame() -> tuple[pd.DataFrame, pd.Series]:
    table = read(beijing(), [*beijing_inputs(), TARGET]).dropna(subset=TARGET)
    return table.drop(columns=TARGET), table[TARGET]
