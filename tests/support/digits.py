"""scikit-learn's digits, dealt to five agents that each see only two classes."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from support.fleet import Fleet, meshfit, meshfit_json


def _worst_accuracy(fleet: Fleet) -> float:
    scores = [meshfit_json("score", "-c", fleet.path, "--agent", a, "test.csv") for a in fleet.ids]
    fleet.stop()
    return float(min(score["accuracy"] for score in scores))


def worst_accuracies(fleets: Callable[..., Fleet], *flags: object) -> tuple[float, float, float]:
    """On every fifth row: the pooled fit's, then the worst agent's fed together, and in turn."""
    rows = load_digits(as_frame=True).frame
    is_test = np.arange(len(rows)) % 5 == 4
    rows[is_test].to_csv("test.csv", index=False)
    files = [f"a{i}.csv" for i in range(5)]
    for i, file in enumerate(files):
        rows[~is_test & (rows.target // 2 == i)].to_csv(file, index=False)
    meshfit("init", *files, "--target", "target", "--classify", *flags, "-o", "init.json")
    meshfit("fit", "-c", "init.json", *files, "-o", "model.json")
    pooled = meshfit_json("score", "--model", "model.json", "test.csv")["accuracy"]
    document = json.loads(Path("init.json").read_text())
    if "exact" not in flags:
        document["learning"]["min_new_rows"] = 100  # ten classes make the default far too large

    fleet = fleets(document, path="together.json").start()
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(fleet.feed, fleet.ids, files))
    fleet.wait(300)
    together = _worst_accuracy(fleet)

    Path("in-turn").mkdir()
    fleet = fleets(document, path="in-turn/fleet.json").start()
    for agent, file in zip(fleet.ids, files, strict=True):
        fleet.feed(agent, file)
        fleet.wait(300)
    in_turn = _worst_accuracy(fleet)
    print(f"digits: pooled {pooled:.4f}, together {together:.4f}, in turn {in_turn:.4f}")
    return pooled, together, in_turn
