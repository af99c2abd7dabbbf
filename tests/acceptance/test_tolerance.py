"""The disagreement of a healthy live fleet under a steady stream, beside the default tolerance."""

import gzip
import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support.fleet import BIN, meshfit

SECONDS = 20
WARM_UP_SECONDS = 5


def beijing(data):
    files = []
    for index, source in enumerate(sorted((data / "beijing").glob("*.gz"))):
        files.append(Path(f"{index}.csv"))
        files[-1].write_bytes(gzip.decompress(source.read_bytes()))
    return files, "PM2.5"


def simulated(_data):
    meshfit("simulate", "--rows", 20000, "--objects", 5, "-o", "objects")
    return sorted(Path("objects").glob("*.csv")), "y"


@pytest.mark.parametrize("rate", [20, 200])
@pytest.mark.parametrize("source", [simulated, beijing])
def test_a_steady_fleet_meets_the_default(data, fleets, source, rate):
    files, target = source(data)
    flags = ("--method", "consensus", "--graph", "ring", "--agents", len(files))
    meshfit("init", *files, "--target", target, *flags, "-o", "seed.json")
    document = json.loads(Path("seed.json").read_text())
    document["learning"] = {"method": "consensus", "schedule": "live"}
    fleet = fleets(document).start()
    feed = [BIN / "meshfit", "feed", "-c", fleet.path, "--rate", str(rate), "--agent"]
    feeds = [subprocess.Popen([*feed, *pair]) for pair in zip(fleet.ids, files, strict=True)]
    since = time.time() + WARM_UP_SECONDS
    time.sleep(SECONDS)
    points = fleet.get(None, f"/v1/history?since={since}")["points"]
    tolerance = fleet.get(None, "/v1/status")["tolerance"]
    for process in feeds:
        process.terminate()
        process.wait()
    values = [point["disagreement"] for point in points]
    share = np.mean([point["converged"] for point in points])
    print(
        f"\n{source.__name__} at {rate} rows/s: median {np.median(values):.3f}, "
        f"largest {max(values):.3f}, tolerance {tolerance}, converged {share:.0%} of the time"
    )
    assert share >= 0.8
