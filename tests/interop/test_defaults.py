"""An absent key means what init would choose."""

import json
from pathlib import Path

import pytest

from support.fleet import ROOT, meshfit, meshfit_json

EXAMPLE = json.loads((ROOT / "conf/fleets/fourier.json").read_text())


def simulate(path, seed, spoiled_column=None):
    header, *lines = meshfit("simulate", "--rows", 1000, "--seed", seed).splitlines()
    rows = [line.split(",") for line in lines]
    if spoiled_column:
        rows[700][header.split(",").index(spoiled_column)] = "65535"
    Path(path).write_text("\n".join([header, *map(",".join, rows)]) + "\n")


def learn(fleets, name, spoiled_column=None):
    fleet = fleets(EXAMPLE, path=f"{name}.json").start()
    for seed, agent in enumerate(fleet.ids):
        simulate("rows.csv", seed, spoiled_column if agent == "a0" else None)
        fleet.feed(agent, "rows.csv")
    fleet.wait()
    return fleet


def error_of(fleet):
    simulate("test.csv", 9)
    return meshfit_json("score", "-c", fleet.path, "--agent", "a1", "test.csv")["rmse"]


@pytest.mark.parametrize("column", ["y", "x1"])
def test_one_wild_reading_leaves_the_other_agents_alone(fleets, column):
    clean, spoiled = error_of(learn(fleets, "clean")), error_of(learn(fleets, "spoiled", column))
    print(f"RMSE {clean:.4f}, and {spoiled:.4f} after one {column} of 65535")
    assert spoiled < 1.1 * clean


def test_an_input_far_beyond_the_rows_is_doubted(fleets):
    fleet = learn(fleets, "fleet")
    Path("asked.csv").write_text("x1,x2,x3\n0.5,0.5,0.5\n40,0.5,0.5\n")
    words = ["-c", fleet.path, "--agent", "a1", "--trust", "asked.csv"]
    near, far = meshfit_json("predict", *words)["predictions"]
    assert (near["trust"], far["trust"]) == ("ok", "outside")


@pytest.mark.parametrize("method", ["exact", "admm", "consensus"])
def test_a_file_without_settings_runs_as_inits_does(fleets, method):
    simulate("rows.csv", 1)
    flags = ["--target", "y", "--features", "linear", "--method", method]
    meshfit("init", "rows.csv", *flags, "-o", "init.json")
    written = json.loads(Path("init.json").read_text())
    assert set(written) == {"version", "model", "learning", "coordinator", "agents"}
    assert set(written["learning"]) <= {"method", "penalty", "hac_lags", "min_new_rows", "shape"}
    fleet = fleets({"model": written["model"], "learning": {"method": method}}, 1).start("a0")
    learning = fleet.get("a0", "/v1/status")["learning"]
    assert learning.get("guard", False) == (method != "consensus")
    assert ("publish" in learning) == (method == "exact")
