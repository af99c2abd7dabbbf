"""What users call, beside LightGBM: both with their defaults, on Beijing and one core."""

import functools
from typing import Any

import pandas as pd
from lightgbm import LGBMRegressor
from meshfit import MeshfitRegressor

from bench import rows
from bench.job import client, compare, ingest_rate, seconds

FIT_ROWS = 20_000
SINGLE_ROWS = 500


def _boosting() -> Any:
    return LGBMRegressor(n_jobs=1, verbose=-1)


@functools.cache
def _fitted() -> tuple[list[Any], list[float]]:
    """Our estimator and theirs, on rows from all over the table, and the seconds that each took."""
    X, y = rows.beijing_frame()
    step = len(X) // FIT_ROWS
    X, y = X[::step][:FIT_ROWS], y[::step][:FIT_ROWS]
    both = [MeshfitRegressor(), _boosting()]
    return both, [seconds(functools.partial(each.fit, X, y)) for each in both]


def durable_ingest() -> None:
    ours = ingest_rate(rows.beijing_fleet(), rows.beijing())
    count = len(rows.beijing_frame()[1])
    theirs = count / seconds(lambda: _boosting().fit(*rows.beijing_frame()))
    what = "Durable ingest with personal models and the guard, against pandas and `fit`"
    compare(what, ours, theirs, 1.5)


def file_to_file() -> None:
    path, model, boosting = rows.beijing(), rows.beijing_model(), _fitted()[0][1]

    def theirs() -> None:
        answer = boosting.predict(rows.read(path, rows.beijing_inputs()))
        pd.Series(answer, name=rows.TARGET).to_csv("output.txt", index=False)

    count = path.read_bytes().count(b"\n") - 1
    ours = count / seconds(lambda: client("predict", "--model", model, path))
    compare("`meshfit predict`, from a file to a file", ours, count / seconds(theirs), 3)


def data_frame() -> None:
    X, _ = rows.beijing_frame()
    ours, theirs = (len(X) / seconds(functools.partial(each.predict, X)) for each in _fitted()[0])
    compare("Python, `predict` on a DataFrame", ours, theirs, 2)


def one_row() -> None:
    X, _ = rows.beijing_frame()
    singles = [X[i : i + 1] for i in range(SINGLE_ROWS)]

    def rate(estimator: Any) -> float:
        return len(singles) / seconds(lambda: [estimator.predict(row) for row in singles])

    ours, theirs = map(rate, _fitted()[0])
    compare("Python, `predict` on one row", ours, theirs, 2)


def fitting() -> None:
    ours, theirs = (FIT_ROWS / took for took in _fitted()[1])
    compare("Python, `fit` on 20,000 rows, tuning included", ours, theirs, 0.15)


BENCHMARKS = (durable_ingest, file_to_file, data_frame, one_row, fitting)
