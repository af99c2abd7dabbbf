"""Real admm fleets, against `meshfit fit` and numpy."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import BIN, meshfit, meshfit_json, wait_until

TARGETS = ["y", "z"]


def write_rows(name, seed, count, shift=0.0):
    """Each agent sees another part of the inputs' range, so no agent's own fit will do."""
    random = np.random.default_rng(seed)
    a = random.normal(shift, 1, count)
    b = np.exp(0.5 * a + random.normal(0, 0.5, count))
    kind = random.choice(["p", "q", "r"], count)
    y = np.sin(2 * a) + b + (kind == "q") + random.normal(0, 0.2, count)
    z = a * a + random.normal(0, 0.5, count)
    pd.DataFrame({"a": a, "b": b, "kind": kind, "y": y, "z": z}).to_csv(name, index=False)
    return name


@pytest.fixture
def files():
    return [write_rows(f"{i}.csv", i, 500, shift=i - 1) for i in range(3)]


def start(fleets, files, *flags, **learning):
    """A ring of four, whose last agent has no rows."""
    words = ["--target", "y,z", "--method", "admm", "--agents", 4, "--personal", "off", *flags]
    meshfit("init", *files, *words, "-o", "tuned.json")
    document = json.loads(Path("tuned.json").read_text())
    document["learning"] |= {"guard": False, **learning}
    fleet = fleets(document).start()
    for agent, file in zip(fleet.ids, files, strict=False):
        fleet.feed(agent, file)
    return fleet


def predictions(*words):
    return pd.read_csv(io.StringIO(meshfit("predict", *words)))


def gaps_from_fit(fleet, files):
    """Each agent's scaled predictions of the files' rows, less those of the pooled fit."""
    meshfit("fit", "-c", fleet.path, *files, "-o", "pooled.json")
    pd.concat(map(pd.read_csv, files)).to_csv("all.csv", index=False)
    pooled = predictions("--model", "pooled.json", "all.csv")
    scales = [target["scale"] for target in fleet.document["model"]["targets"]]
    served = [predictions("-c", fleet.path, "--agent", agent, "all.csv") for agent in fleet.ids]
    return np.array([(own - pooled)[TARGETS] / scales for own in served])


def worst_distance(fleet, files):
    return np.sqrt((gaps_from_fit(fleet, files) ** 2).mean(axis=(1, 2))).max()


def test_a_tight_tolerance_matches_fit_with_intervals_that_cover(fleets, files):
    fleet = start(fleets, files, "--count", 32, tolerance=1e-7, min_new_rows=1)
    fleet.wait(120)
    assert np.abs(gaps_from_fit(fleet, files)).max() < 1e-5
    assert [fleet.get(agent, "/v1/model")["rows"] for agent in fleet.ids] == [1500] * 4

    fresh = pd.concat(pd.read_csv(write_rows("new.csv", 9 + i, 1000, i - 1)) for i in range(3))
    fresh.to_csv("new.csv", index=False)
    bounds = predictions("-c", fleet.path, "--agent", "a3", "new.csv", "--level", 0.9)
    for target in TARGETS:
        truth = fresh[target].to_numpy()
        covered = (bounds[f"{target}_lower"] < truth) & (truth < bounds[f"{target}_upper"])
        assert 0.85 < covered.mean() < 0.96


def test_the_coordinator_sees_it_through_and_new_weights_change_nothing(fleets, files):
    fleet = start(fleets, files, "--count", 32, tolerance=1e-3)

    def is_converged(version):
        status = fleet.get(None, "/v1/status")
        return status["converged"] and (status["rows"], status["topology_version"]) == (
            1500,
            version,
        )

    wait_until(lambda: is_converged(1))
    Path("star.json").write_text('{"graph": "star", "weights": "fastest"}')
    meshfit("topology", "set", "-c", fleet.path, "star.json")
    wait_until(lambda: is_converged(2))
    fleet.wait()
    assert worst_distance(fleet, files) < 3e-3


def test_forget_and_a_rebuild_with_learned_features(fleets, files):
    fleet = start(fleets, files, "--count", 32)
    fleet.stop(None)  # wait then asks the agents itself
    fleet.wait()
    meshfit("forget", "a2", "-c", fleet.path, "--yes")
    fleet.wait()
    assert worst_distance(fleet, files[:2]) < 0.03

    words = ["--target", "y,z", "--method", "admm", "--personal", "off", "--features", "auto"]
    meshfit("init", *files[:2], *words, "-o", "learned.json")
    fleet.document |= {
        key: json.loads(Path("learned.json").read_text())[key] for key in ("model", "learning")
    }
    fleet.document["learning"]["guard"] = False
    fleet.save()
    meshfit("rebuild", "-c", fleet.path, "--yes")
    fleet.wait(120)
    assert worst_distance(fleet, files[:2]) < 0.03


def test_an_input_far_from_its_scale_converges_and_a_retired_agent_stays(fleets, files):
    model = {"inputs": [{"name": "a"}], "targets": [{"name": "y"}], "features": {"kind": "linear"}}
    fleet = fleets({"model": model, "learning": {"method": "admm", "guard": False}}, 3).start()
    for agent, file in zip(fleet.ids, files, strict=True):
        table = pd.read_csv(file)
        table.assign(a=table.a + 1e4).to_csv(file, index=False)
        fleet.feed(agent, file)

    def gap(*learned):
        fleet.wait()
        meshfit("fit", "-c", fleet.path, *learned, "-o", "pooled.json")
        pooled = predictions("--model", "pooled.json", files[2]).y
        served = predictions("-c", fleet.path, "--agent", "a0", files[2]).y
        return np.sqrt(((served - pooled) ** 2).mean())

    assert gap(*files) < 0.03
    meshfit("agent", "retire", "a2", "-c", fleet.path)
    meshfit("apply", "-c", fleet.path)
    fleet.stop("a2")
    assert gap(*files) < 0.03
    meshfit("forget", "a2", "-c", fleet.path, "--yes")
    assert gap(*files[:2]) < 0.03 < gap(*files)


def test_a_small_target_without_a_scale_is_judged_by_its_deviation(fleets, files):
    model = {"inputs": [{"name": "a"}], "targets": [{"name": "y"}], "features": {"count": 32}}
    fleet = fleets({"model": model, "learning": {"method": "admm"}}, 3).start()
    for agent, file in zip(fleet.ids, files, strict=True):
        table = pd.read_csv(file)
        table.assign(y=table.y / 1000).to_csv(file, index=False)
        fleet.feed(agent, file)
    fleet.wait()
    meshfit("fit", "-c", fleet.path, *files, "-o", "pooled.json")
    pooled = predictions("--model", "pooled.json", files[0]).y
    served = predictions("-c", fleet.path, "--agent", "a2", files[0]).y
    assert np.sqrt(((served - pooled) ** 2).mean()) < 0.03 * pooled.std()


def test_personal_models_sit_on_top(files):
    for i, file in enumerate(files):
        table = pd.read_csv(file)
        table.assign(y=table.y * (1 + i)).sample(frac=1, random_state=i).to_csv(file, index=False)
    words = ["--target", "y", "--inputs", "b,kind", "--count", 32, "--personal", "on"]
    errors = meshfit_json("run", *files, *words, "--method", "admm")["rmse"]
    assert errors["own"] < 0.9 * errors["fleet_own"]


@pytest.mark.parametrize(
    ("flags", "learning"),
    [
        (["--penalty", "lasso"], {"penalty": {"kind": "lasso", "lambda": 1}}),
        (["--lambda", "auto"], {"penalty": {"lambda": "auto"}}),
        (["--lambda", "0"], {"penalty": {"kind": "none"}}),
        (["--hac-lags", "5"], {"hac_lags": 5}),
    ],
)
def test_what_needs_the_pooled_sums_names_exact(fleets, files, flags, learning):
    model = {"inputs": [{"name": "a"}], "targets": [{"name": "y"}], "features": {"kind": "linear"}}
    fleet = fleets({"model": model, "learning": {"method": "admm", **learning}}, 1)
    for words in (
        ["init", files[0], "--target", "y", "--method", "admm", *flags, "-o", "x.json"],
        ["fit", "-c", str(fleet.path), files[0], "-o", "x.json"],
    ):
        done = subprocess.run(
            [BIN / "meshfit", *words], capture_output=True, text=True, check=False
        )
        assert done.returncode != 0
        assert "exact" in done.stderr
