"""Records what a release stores, as tests/fixtures/release-X.Y.tar.xz:

    cd tests && MESHFIT_BIN=ITS_PROGRAMS python3 -m upgrade.record

A release is recorded once, and test_stored.py holds every later one to it. Each case is a fleet of
two. a0 is stopped. a1 is killed, with its last rows in its log alone. seen.json says what the
release itself makes of those folders.
"""

import json
import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from support.fleet import BIN, ROOT, Fleet, http, meshfit, meshfit_json, wait_until

LAGS = "--time t --lags 1,2 --lagged x1"
FIRST_CASES = {
    "exact": f"--method exact --count 8 --hac-lags 2 {LAGS}",
    "lasso": "--method exact --features elm --count 8 --penalty lasso --lambda 0.01",
    "forgetting": "--method exact --features linear --half-life 300",
    "live": f"--method consensus --schedule live --features layers --count 8 {LAGS}",
    "lockstep": "--method consensus --schedule lockstep --count 8",
}
LATER_CASES = {
    "guarded": "--method exact --features auto --count 16 --personal on",
    "admm": "--method admm --features auto --count 16 --personal on",
    "classes": "--method exact --features auto --count 16 --target state --personal off",
    "series": f"--method exact --count 8 --series device --ahead 1 {LAGS}",
    "admm-series": f"--method admm --count 8 --series device {LAGS}",
    "rebuilt": "--method exact --count 8 --transform log",
}
HEADER = "t,device,x1,x2,side,y,state\n"
# Each agent's rows, in the order that they come. `next` is kept for later releases.
PARTS = {"first": 400, "followed": 40, "last": 40, "next": 120, "probe": 80}


def write_rows(agent: int, devices: int, is_spiking: bool) -> None:
    """Each agent's target has an offset of its own. A spike is a reading 60 too high."""
    random = np.random.default_rng(agent)
    start = 0
    for part, count in PARTS.items():
        lines = []
        for i in range(start, start + count):
            x1, x2, noise = random.normal(size=3)
            y = 9 + np.sin(x1) + x2 / 2 + (i % 3 == 0) + agent + noise / 10
            y += 60 * (is_spiking and i in (350, 460))
            time, device = 1700000000 + 60 * (i // devices), f"d{agent}{i % devices}"
            side, state = "south" if i % 3 else "north", "high" if y + noise > 10 else "low"
            lines.append(f"{time},{device},{x1:.2f},{x2:.2f},{side},{y:.2f},{state}\n")
        Path(f"a{agent}-{part}.csv").write_text(HEADER + "".join(lines))
        start += count


def post(fleet: Fleet, agent: str, part: str) -> Any:
    url = fleet.url(agent, "/v1/rows?stream=main")
    headers = {"Content-Type": "text/csv", "Idempotency-Key": part}
    status, body = http(url, Path(f"{agent}-{part}.csv").read_bytes(), headers=headers)
    assert status == 200, body
    return json.loads(body)


def follow(fleet: Fleet, agent: str, rows: int) -> None:
    """Follows the agent's growing file until the agent has that many rows."""
    command = [str(BIN / "meshfit"), "feed", "-c", str(fleet.path), "--agent", agent, "--follow"]
    command += ["--position", f"{agent}.position", f"{agent}-followed.csv"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as feed:
        try:
            wait_until(lambda: fleet.get(agent, "/v1/status")["rows"] >= rows)
        finally:
            feed.terminate()


def predict(*source: object) -> Any:
    return meshfit_json("predict", *source)["predictions"]


def observe(fleet: Fleet, agent: str) -> dict[str, Any]:
    meshfit("export", "-c", fleet.path, "--agent", agent, "-o", f"{agent}-model.json")
    return {
        "status": fleet.get(agent, "/v1/status"),
        "predictions": predict("--model", f"{agent}-model.json", f"{agent}-probe.csv"),
    }


def record(name: str, flags: str, host: str) -> None:
    devices = 2 if "--series" in flags else 1
    flags = f"--target y {flags}" if "--target" not in flags else flags
    for number in (0, 1):
        write_rows(number, devices, is_spiking=False)
    sample = ["a0-first.csv", "a1-first.csv", "--inputs", "x1,x2,side"]
    meshfit("init", *sample, *flags.split(), "-o", "fleet.json")
    document = json.loads(Path("fleet.json").read_text())
    if name in ("guarded", "admm"):
        write_rows(1, devices, is_spiking=True)
        document["model"]["targets"][0]["max"] = 100
    if "consensus" in flags:
        document["learning"]["tolerance"] = 0.5  # the streams stay open, and so the agents apart
    fleet = Fleet(document, host=host).start()
    try:
        matrix = '{"matrix": [[0.75, 0.25], [0.25, 0.75]]}'
        fleet.wait()
        meshfit("topology", "set", "-c", fleet.path, "-", stdin=matrix)
        for agent in fleet.ids:
            follow(fleet, agent, post(fleet, agent, "first")["accepted"] + 1)
        if name == "rebuilt":
            meshfit("rebuild", "-c", fleet.path, "--yes")
        fleet.wait()
        for agent in fleet.ids:
            post(fleet, agent, "last")
        fleet.stop("a1", how=signal.SIGKILL)
        fleet.stop()
        shutil.copytree("fleet.state", "left")
        fleet.start().wait()
        seen = {agent: observe(fleet, agent) for agent in fleet.ids}
    finally:
        fleet.stop()
    shutil.rmtree("fleet.state")
    Path("left").rename("fleet.state")
    Path("seen.json").write_text(json.dumps(seen | {"host": host}))
    for path in [*Path().glob("*.log"), *Path().glob("*.lock")]:
        path.unlink()


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return entry


def main() -> None:
    major, minor, _ = meshfit("--version").split()[1].split(".")
    release = f"{major}.{minor}"
    cases = FIRST_CASES | (LATER_CASES if release != "0.1" else {})
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, flags) in enumerate(cases.items(), 1):
            Path(folder, name).mkdir()
            os.chdir(Path(folder, name))
            record(name, flags, f"127.22.{minor}.{number}")
        with tarfile.open(ROOT / f"tests/fixtures/release-{release}.tar.xz", "x:xz") as archive:
            for name in cases:
                archive.add(Path(folder, name), name, filter=anonymous)


if __name__ == "__main__":
    main()
