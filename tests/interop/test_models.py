"""Several models on one fleet's rows."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd

from support.fleet import http, meshfit, meshfit_json, wait_until

ADDED = {"power": "p", "hot": "y>1"}
FLAGS = ["--inputs", "a,b", "--method", "exact", "--features", "fourier", "--count", 16]


def write_tables():
    for i in range(3):
        rng = np.random.default_rng(i)
        rows = pd.DataFrame(rng.uniform(-2, 2, (3000, 2)), columns=["a", "b"])
        rows["y"] = np.sin(rows.a) + rows.b + rng.normal(0, 0.3, 3000)
        rows["p"] = (rows.a * rows.b + rng.normal(0, 0.1, 3000)).where(rng.random(3000) < 0.8)
        rows.round(3).to_csv(f"a{i}.csv", index=False)
    rows[["a", "b"]][:200].to_csv("probe.csv", index=False)
    return [f"a{i}.csv" for i in range(3)]


def fed(fleets, recipe, path):
    fleet = fleets({key: recipe[key] for key in ("model", "learning")}, 3, path=path).start()
    for agent in fleet.ids:
        fleet.feed(agent, f"{agent}.csv")
    fleet.wait()
    return fleet


def predict(fleet, *name):
    answers = meshfit_json("predict", "-c", fleet.path, "--agent", "a2", *name, "probe.csv")
    return pd.DataFrame(answers["predictions"]).select_dtypes("number").to_numpy()


def stored_bytes(pattern):
    return sum(file.stat().st_size for file in Path("fleet.state").rglob(pattern))


def test_a_running_fleet_gains_an_amount_and_an_event_and_loses_them(fleets):
    files = write_tables()
    meshfit("init", *files, "--target", "y", *FLAGS, "-o", "made.json")
    fleet = fed(fleets, json.loads(Path("made.json").read_text()), "fleet.json")
    logs = stored_bytes("log-*")
    for name, target in ADDED.items():
        meshfit("model", "add", name, "-c", fleet.path, *files, "--target", target, *FLAGS)
    fleet.reload()
    fleet.stop("a1", how=signal.SIGKILL)
    meshfit("apply", "-c", fleet.path)
    fleet.start("a1").wait()
    assert stored_bytes("log-*") == logs

    for name in ADDED:
        alone = fed(fleets, fleet.document["models"][name], f"{name}.json")
        gaps = np.abs(predict(fleet, "--name", name) - predict(alone))
        # The sums of classes are taken at the estimates on the way, which timing moves a little.
        assert gaps.mean() < 0.003 if name == "hot" else gaps.max() < 1e-6
        alone.stop()

    with_all = stored_bytes("snapshot")
    for name in ADDED:
        meshfit("model", "remove", name, "-c", fleet.path)
    meshfit("apply", "-c", fleet.path)
    assert http(fleet.url("a1", "/v1/model?model=hot"))[0] == 404
    wait_until(lambda: stored_bytes("snapshot") < with_all / 2)
