"""A month in the life of a secured fleet of the Beijing stations."""

import json
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import BIN, http, meshfit, wait_until

INPUTS = "PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,RAIN"


@pytest.fixture
def stations(data):
    return sorted((data / "beijing").glob("*.gz"))


@pytest.fixture
def fleet(fleets, stations):
    meshfit("init", *stations, "--target", "PM2.5", "--inputs", INPUTS, "-o", "init.json")
    document = json.loads(Path("init.json").read_text())
    document["model"]["time"] = {"columns": ["year", "month", "day", "hour"]}
    made = fleets(document, 12)
    meshfit("keygen", "-c", made.path)
    made.reload()
    made.start()
    pd.read_csv(stations[0]).dropna().iloc[::50].to_csv("probe.csv", index=False)
    return made


def feed_all(fleet, files):
    for agent, file in zip(fleet.ids, files, strict=True):
        fleet.feed(agent, file)
    fleet.wait()


def predictions(*source):
    return np.array(meshfit("predict", *source, "probe.csv").split()[1:], float)


def assert_pooled(fleet, files, what):
    fleet.wait()
    meshfit("fit", "-c", fleet.path, *files, "-o", "pooled.json")
    pooled = predictions("--model", "pooled.json")
    gap = max(abs(predictions("-c", fleet.path, "--agent", a) - pooled).max() for a in fleet.ids)
    gap /= fleet.document["model"]["targets"][0]["scale"]
    print(f"\n{what}: every agent is within {gap:.1e} of the pooled fit, in target scales")
    assert gap < 1e-6


def test_joining_retiring_and_forgetting(fleet, stations):
    feed_all(fleet, stations)
    rows = fleet.get("a0", "/v1/model")["rows"]
    meshfit("agent", "add", "a12", "--host", fleet.host, "-c", fleet.path)
    fleet.reload()
    start = time.monotonic()
    fleet.start("a12")
    meshfit("apply", "-c", fleet.path, "--yes")
    wait_until(lambda: fleet.get("a12", "/v1/model")["rows"] == rows)
    assert_pooled(fleet, stations, f"joined in {time.monotonic() - start:.1f} s")

    meshfit("agent", "retire", "a12", "-c", fleet.path)
    meshfit("agent", "retire", "a11", "-c", fleet.path)
    meshfit("apply", "-c", fleet.path, "--yes")
    fleet.stop("a11", "a12")
    fleet.reload()
    assert_pooled(fleet, stations, "retired")

    fleet.stop("a5", how=signal.SIGKILL)
    meshfit("forget", "a0", "-c", fleet.path, "--yes")
    fleet.start("a5")
    assert_pooled(fleet, stations[1:], "forgotten")
    fleet.stop(how=signal.SIGKILL)
    fleet.start()
    assert_pooled(fleet, stations[1:], "restarted")


def test_a_bad_day_is_left_out(fleet, stations):
    table = pd.read_csv(stations[3])
    day = (table.year == 2015) & (table.month == 6) & (table.day == 10)
    table[~day].to_csv("without.csv", index=False)
    table.loc[day, "PM2.5"] = 999
    table.to_csv("bad.csv", index=False)
    feed_all(fleet, [*stations[:3], "bad.csv", *stations[4:]])
    span = ("--exclude-from", "2015-06-10", "--exclude-to", "2015-06-11")
    meshfit("rebuild", "-c", fleet.path, "--agent", "a3", *span)
    assert_pooled(fleet, [*stations[:3], "without.csv", *stations[4:]], "a day left out")


def test_a_wider_model_under_a_feed_and_a_kill(fleet, stations):
    feed_all(fleet, stations)
    command = [BIN / "meshfit", "feed", "-c", fleet.path, "--agent", "a0", "--rate", "3000"]
    feeder = subprocess.Popen([*command, stations[1]])
    fleet.document["model"]["inputs"].append({"name": "WSPM", "center": 1.7, "scale": 1.2})
    fleet.document["model"]["features"]["count"] *= 2
    fleet.save()
    start = time.monotonic()
    rebuild = subprocess.Popen([BIN / "meshfit", "rebuild", "-c", fleet.path])
    wait_until(lambda: fleet.get("a11", "/v1/status")["rebuild"], interval=0.005)
    fleet.stop("a11", how=signal.SIGKILL)
    fleet.start("a11")

    token = Path(fleet.document["security"]["token_file"]).read_text().split()[0]
    body = "".join(Path("probe.csv").read_text().splitlines(True)[:2]).encode()
    asked = 0
    while rebuild.poll() is None:
        for agent in fleet.ids[:11]:
            headers = {"Authorization": f"Bearer {token}"}
            status, answer = http(fleet.url(agent, "/v1/predict"), body, headers=headers)
            assert status == 200 and json.loads(answer)["predictions"][0], answer
            asked += 1
    seconds = time.monotonic() - start
    assert asked and rebuild.returncode == 0 and feeder.wait() == 0
    what = f"rebuilt in {seconds:.1f} s, with {asked} predictions answered"
    assert_pooled(fleet, [*stations, stations[1]], what)
