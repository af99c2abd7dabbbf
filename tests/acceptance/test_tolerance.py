"""`converged` under a steady stream: true for healthy live fleets, false for divided ones."""

import gzip
import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support.fleet import BIN, meshfit

SECONDS = 30
WARM_UP_SECONDS = 8


def beijing(data):
    files = []
    for index, source in enumerate(sorted((data / "beijing").glob("*.gz"))):
        files.append(Path(f"{index}.csv"))
        files[-1].write_bytes(gzip.decompress(source.read_bytes()))
    return files, "PM2.5"


def simulated(_data):
    meshfit("simulate", "--rows", 20000, "--objects", 5, "-o", "objects")
    return sorted(Path("objects").glob("*.csv")), "y"


def opposed(_data):
    """Three sensors see y rise with x1, and three see it fall."""
    random = np.random.default_rng(1)
    files = [Path(f"{index}.csv") for index in range(6)]
    for file, slope in zip(files, [1, 1, 1, -1, -1, -1], strict=True):
        x = random.normal(size=(9000, 3))
        y = x @ [slope, 0.5, 0] + 0.3 * random.normal(size=len(x))
        np.savetxt(file, np.c_[x, y], "%.4f", ",", header="x1,x2,x3,y", comments="")
    return files, "y"


def share_converged(fleets, files, target, rate, link_weight=1 / 3):
    flags = ("--method", "consensus", "--agents", len(files))
    meshfit("init", *files, "--target", target, *flags, "-o", "seed.json")
    document = json.loads(Path("seed.json").read_text())
    document["learning"] = {"method": "consensus", "schedule": "live"}
    same = np.eye(len(files))
    ring = same + link_weight * (np.roll(same, 1, 0) + np.roll(same, -1, 0) - 2 * same)
    document["topology"] = {"matrix": ring.tolist()}
    fleet = fleets(document).start()
    feed = [BIN / "meshfit", "feed", "-c", fleet.path, "--rate", str(rate), "--agent"]
    feeds = [subprocess.Popen([*feed, *pair]) for pair in zip(fleet.ids, files, strict=True)]
    try:
        since = time.time() + WARM_UP_SECONDS
        time.sleep(SECONDS)
        points = fleet.get(None, f"/v1/history?since={since}")["points"]
        assert [process.poll() for process in feeds] == [None] * len(feeds)
    finally:
        for process in feeds:
            process.terminate()
            process.wait()
    values = [point["disagreement"] for point in points]
    share = np.mean([point["converged"] for point in points])
    print(
        f"\n{len(files)} agents, {rate} rows/s, links of {link_weight:.2g}: disagreement "
        f"{min(values):.3f} to {max(values):.3f}, median {np.median(values):.3f}; "
        f"converged {share:.0%} of the time"
    )
    return share


@pytest.mark.parametrize("rate", [20, 200])
@pytest.mark.parametrize("source", [simulated, beijing])
def test_a_steady_fleet_meets_the_default(data, fleets, source, rate):
    assert share_converged(fleets, *source(data), rate) >= 0.8


@pytest.mark.parametrize("source", [opposed, beijing])
def test_a_fleet_that_hardly_mixes_does_not(data, fleets, source):
    assert share_converged(fleets, *source(data), rate=200, link_weight=1e-5) == 0
