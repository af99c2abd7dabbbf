"""admm on the public data, with daemons and in the simulator. It prints what it measures."""

import io
import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import BIN, meshfit, meshfit_json

BEIJING_INPUTS = ["PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM"]
MEGABYTE = 1e6


def stations(data):
    """Each one's complete rows, indexed by their hour."""
    tables = [pd.read_csv(path) for path in sorted(data.glob("beijing/*.gz"))]
    return [t[[*BEIJING_INPUTS, "PM2.5"]].rename(columns={"PM2.5": "y"}).dropna() for t in tables]


def cut(table, count):
    return [table.iloc[rows] for rows in np.array_split(np.arange(len(table)), count)]


def beijing(data, count=12):
    """Each of these returns the agents' rows in time order, and the test rows."""
    tables = stations(data)
    parts = [table[table.index // 24 % 5 != 4] for table in tables]
    test = pd.concat(table[table.index // 24 % 5 == 4] for table in tables)
    return parts if count == len(parts) else cut(pd.concat(parts), count), test


def every_fifth(table, count):
    return cut(table[table.index % 5 != 4], count), table[table.index % 5 == 4]


def sarcos(data):
    table = pd.read_csv(data / "sarcos/sarcos_inv_test.csv.gz").iloc[:, :22]
    return every_fifth(table.rename(columns={"tau1": "y"}), 8)


def appliances(data):
    table = pd.read_csv(data / "appliances/energydata_complete.csv.gz").drop(columns="date")
    return every_fifth(table.rename(columns={"Appliances": "y"}), 40)


def tune(parts, *flags):
    """Writes each part to a file. Returns their names, and the fleet file's contents."""
    files = [f"part-{i}.csv" for i in range(len(parts))]
    for file, part in zip(files, parts, strict=True):
        part.to_csv(file, index=False)
    inputs = ",".join(column for column in parts[0] if column != "y")
    words = [
        "--target",
        "y",
        "--inputs",
        inputs,
        "--count",
        256,
        "--guard",
        "off",
        "--personal",
        "off",
        *flags,
    ]
    meshfit("init", *files, *words, "--method", "admm", "-o", "tuned.json")
    return files, json.loads(Path("tuned.json").read_text())


def reach_the_pooled_fit(fleet, files, test, *feed_flags):
    """Returns the most that an agent has sent."""
    test.to_csv("test.csv", index=False)
    with ThreadPoolExecutor(min(len(files), 40)) as pool:
        list(pool.map(lambda agent, file: fleet.feed(agent, *feed_flags, file), fleet.ids, files))
    fleet.wait(600)
    statuses = [fleet.get(agent, "/v1/status") for agent in fleet.ids]
    sent = max(sum(peer["bytes_sent"] for peer in status["peers"]) for status in statuses)
    meshfit("fit", "-c", fleet.path, *files, "-o", "pooled.json")
    pooled = meshfit_json("score", "--model", "pooled.json", "test.csv")["rmse"]
    scores = [meshfit_json("score", "-c", fleet.path, "--agent", a, "test.csv") for a in fleet.ids]
    worst = max(score["rmse"] for score in scores)
    print(f"\nworst agent {worst:.5g}, pooled {pooled:.5g}; most sent {sent / MEGABYTE:.2f} MB")
    assert worst < 1.01 * pooled
    return sent


@pytest.mark.parametrize("rate", [[], ["--rate", 200]], ids=["full rate", "200 rows a second"])
@pytest.mark.parametrize("job", [beijing, sarcos, appliances])
def test_rows_in_time_order(data, fleets, job, rate):
    parts, test = job(data)
    files, document = tune(parts, *(["--tune", "rows"] if job is appliances else []))
    document["learning"]["min_new_rows"] = min(2 * 256, *map(len, parts)) // 2
    sent = reach_the_pooled_fit(fleets(document).start(), files, test, *rate)
    assert job is not beijing or rate or sent < 4 * MEGABYTE


@pytest.mark.parametrize("flags", [["--count", 256], []], ids=["fourier", "learned"])
def test_a_fleet_set_up_on_january_converges_on_the_year(data, fleets, flags):
    year = [table.loc[7344 : 7344 + 8759] for table in stations(data)]
    files = [f"year-{i}.csv" for i in range(len(year))]
    for file, table in zip(files, year, strict=True):
        table.loc[: 7344 + 743].to_csv(file, index=False)
    meshfit("init", *files, "--target", "y", "--guard", "off", *flags, "-o", "january.json")
    document = json.loads(Path("january.json").read_text())
    document["learning"]["renew"] = False
    fleet = fleets(document).start()
    for file, table in zip(files, year, strict=True):
        table.to_csv(file, index=False)
    meshfit("fit", "-c", fleet.path, *files, "-o", "pooled.json")
    pooled = np.ravel(json.loads(Path("pooled.json").read_text())["coefficients"])
    pd.concat(year)[::17].to_csv("some.csv", index=False)
    design = pd.read_csv(io.StringIO(meshfit("features", "-c", fleet.path, "some.csv"))).to_numpy()

    def distance():
        models = [fleet.get(agent, "/v1/model?personal=false") for agent in fleet.ids]
        gaps = design @ (np.vstack([model["coefficients"] for model in models]) - pooled).T
        return np.sqrt((gaps**2).mean(axis=0)).max()

    started, true_at = time.monotonic(), None
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(fleet.feed, fleet.ids, files))
        waiting = pool.submit(meshfit_json, "wait", "-c", fleet.path, "--timeout", 300)
        while not waiting.done():
            if not true_at and distance() < 0.01:
                true_at = time.monotonic()
            time.sleep(0.1)
    claimed_at, truth = time.monotonic(), distance()
    statuses = [fleet.get(agent, "/v1/status") for agent in fleet.ids]
    sent = max(sum(peer["bytes_sent"] for peer in status["peers"]) for status in statuses)
    delay = (claimed_at - started) / ((true_at or claimed_at) - started)
    print(f"\n{sent / MEGABYTE:.2f} MB; claimed {waiting.result()['distance']:.4f},", end=" ")
    print(f"truly {truth:.4f}, after {delay:.2f} times as long as it took")
    assert waiting.result()["rows_held_back"] == 0
    assert sent < 5 * MEGABYTE and truth < 0.015 and delay < 2


def resident_megabytes(fleet):
    """The median over the agents."""
    texts = [Path(f"/proc/{fleet.processes[a].pid}/status").read_text() for a in fleet.ids]
    return np.median([int(re.findall(r"VmRSS:\s*(\d+)", text)[0]) for text in texts]) / 1000


def test_two_hundred_daemons_need_no_more_memory_each_than_twelve(data, fleets):
    """Each agent has as many rows in either fleet, since reading them takes memory too."""
    parts, test = beijing(data, 200)
    memory = {}
    for count in (12, 200):
        files, document = tune(parts[:count], "--graph", "expander")
        fleet = fleets(document, path=f"fleet-{count}.json").start()
        reach_the_pooled_fit(fleet, files, test)
        memory[count] = resident_megabytes(fleet)
        fleet.stop()
    print(f"resident: {memory[12]:.2f} MB among 12, {memory[200]:.2f} MB among 200")
    assert memory[200] < 1.1 * memory[12]


def simulate(document, rows):
    """See tests/sim/replay_test.c. `rows` has the columns `hour` and `agent`."""
    columns = [column["name"] for column in document["model"]["inputs"]]
    rows[["hour", "agent", *columns, "y"]].to_numpy(dtype=float).tofile("rows.bin")
    document["learning"]["method"] = "admm"
    Path("fleet.json").write_text(json.dumps(document))
    environment = os.environ | {"REPLAY": str(Path.cwd()), "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([BIN.parent / "tests/sim", "--filter", "replay/*"], env=environment, check=True)
    result = json.loads(Path("result.json").read_text())
    agents = pd.DataFrame(result.pop("agents")).max().to_dict()
    print(f"\n{result}; at most, of one agent: {agents}")
    return result | agents


def test_four_years_of_beijing_at_its_real_pace(data):
    tables = stations(data)
    _, document = tune(tables)
    # Ticks and heartbeats carry no estimates. Ten a second for four years would take weeks.
    document["learning"]["tick_ms"] = 60_000
    document["gossip"] = {"heartbeat_ms": 3_600_000}
    rows = pd.concat(table.assign(hour=table.index, agent=i) for i, table in enumerate(tables))
    result = simulate(document, rows.sort_values(["hour", "agent"]))
    assert result["running_fleet"] < 1.01 * result["running_pooled"]
    assert result["estimate_bytes"] <= 4 * MEGABYTE


def test_a_thousand_agents(data):
    parts, test = beijing(data, 1000)
    _, document = tune([pd.concat(parts)], "--agents", 1000)
    document["learning"]["min_new_rows"] = len(parts[-1])
    rows = [part.assign(hour=0, agent=i) for i, part in enumerate(parts)]
    result = simulate(document, pd.concat([*rows, test.assign(hour=0, agent=-1)]))
    assert result["worst_agent"] < 1.01 * result["pooled"]
