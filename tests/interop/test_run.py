"""`run` sends its agents the records as written, so they make their own lags and joins."""

import json
from pathlib import Path

import numpy as np
import pytest

from support.fleet import meshfit, meshfit_json

COUNT = 500
X = np.random.default_rng(1).normal(size=COUNT).round(3)
TIMES = 1700000400 + 60 * np.arange(COUNT)
ROWS = list(zip(TIMES.tolist(), X.tolist(), (2 * X).tolist(), strict=True))


def lagged():
    lines = (f"{t},{x},{2 * X[i - 2]}\n" for i, (t, x, _) in enumerate(ROWS))
    return "time,x,y\n" + "".join(lines)


def joined():
    records = [r for t, x, y in ROWS for r in ({"time": t, "x": x}, {"time": t + 1, "y": y})]
    return json.dumps({"records": records})


def name_after_name():
    lines = [f"{t},x,{x}\n" for t, x, _ in ROWS] + [f"{t},y,{y}\n" for t, _, y in ROWS]
    return "time,name,value\n" + "".join(lines)


def two_headers():
    first = "".join(f"{x};{y}\n" for _, x, y in ROWS[:200])
    second = "".join(f"{y};{x}\n" for _, x, y in ROWS[200:])
    return f"x;y\n{first}y;x\n{second}".replace(".", ",").rstrip()


@pytest.mark.parametrize(
    ("text", "flags", "lost"),
    [
        (lagged, "--lags 2 --lagged x", 4),  # each agent's first two rows
        (lagged, "--lags 1 --lagged x --resample 2m", None),
        (joined, "--join 30s", 0),
        (name_after_name, "", 0),
        (two_headers, "", 0),
    ],
)
def test_agents_make_the_rows_that_one_process_makes(text, flags, lost):
    Path("rows").write_text(text())
    model = ["--features", "linear", "--method", "exact", "--lambda", 1e-9, "--guard", "off"]
    result = meshfit_json("run", "rows", "--target", "y", "--agents", 2, *model, *flags.split())
    assert not any("The agents took" in warning for warning in result["warnings"])
    assert result["rmse"]["worst_agent"] < 1e-6
    if lost is not None:
        assert (result["rows"], result["test_rows"]) == (0.8 * COUNT - lost, 0.2 * COUNT)


def test_without_a_sample_the_agents_shape_the_model():
    meshfit("simulate", "--objects", 3, "--rows", 1000, "-o", "data")
    Path("test.csv").write_text(meshfit("simulate", "--rows", 300, "--seed", 2))
    words = ["run", *sorted(Path("data").glob("*.csv")), "--target", "y", "--test", "test.csv"]
    result = meshfit_json(*words, "--no-sample", "-o", "model.json")
    assert (result["converged"], result["rows"], result["test_rows"]) == (True, 3000, 300)
    assert [c["name"] for c in result["columns"] if c["use"] == "input"] == ["x1", "x2", "x3"]
    errors = result["rmse"]
    assert errors["worst_agent"] < 1.1 * meshfit_json(*words)["rmse"]["pooled"] < errors["linear"]
    score = meshfit_json("score", "--model", "model.json", "test.csv")
    assert score["rmse"] == pytest.approx(errors["fleet"])
