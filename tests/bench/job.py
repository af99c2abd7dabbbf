"""Running and timing meshfit's programs, and printing what was measured."""

import contextlib
import json
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from support.fleet import BIN, Fleet, meshfit, wait_until

REPEATS = 3


@contextlib.contextmanager
def on_cores(*cores: int) -> Iterator[None]:
    """Processes started inside keep to those cores, counted among the ones allowed."""
    allowed = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [allowed[core] for core in cores] or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def seconds(work: Callable[[], object], repeats: int = REPEATS) -> float:
    """The median time of the work on one core."""

    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    with on_cores(0):
        return statistics.median(once() for _ in range(repeats))


def client(*words: object, output: str = "output.txt") -> None:
    """As support.fleet.meshfit(), but into a file."""
    with Path(output).open("w") as file, tempfile.TemporaryFile("w+") as notes:
        failed = subprocess.call([BIN / "meshfit", *map(str, words)], stdout=file, stderr=notes)
        notes.seek(0)
        assert not failed, f"{words}: {notes.read()}"


def init(*words: object) -> dict[str, Any]:
    meshfit("init", *words, "-o", "made.json")
    return dict(json.loads(Path("made.json").read_text()))


@contextlib.contextmanager
def running(
    contents: dict[str, Any], count: int | None, *cores: int, programs: Path = BIN
) -> Iterator[Fleet]:
    """A fleet with fresh state. One of a single agent has no coordinator running."""
    fleet = Fleet(contents, count)
    try:
        with on_cores(*cores):
            fleet.start(*fleet.ids if len(fleet.ids) == 1 else [], programs=programs)
        yield fleet
    finally:
        fleet.stop()
        shutil.rmtree(fleet.path.with_suffix(".state"), ignore_errors=True)
        os.sync()


def send(fleet: Fleet, agent: str, path: Path) -> int:
    """Writes the file's rows to the feed port, and returns how many were made durable."""
    host, port = fleet.address(agent, "feed").rsplit(":", 1)
    with socket.create_connection((host, int(port))) as connection, path.open("rb") as file:
        connection.sendfile(file)
        connection.shutdown(socket.SHUT_WR)
        answer = json.loads(connection.makefile().readline())
    assert answer.get("accepted"), answer
    return int(answer["accepted"])


def status(fleet: Fleet, agent: str = "a0", name: str = "") -> Any:
    return fleet.get(agent, f"/v1/status?model={name}" if name else "/v1/status")


def resident_mb(fleet: Fleet, agent: str, field: str = "VmRSS") -> float:
    text = Path(f"/proc/{fleet.processes[agent].pid}/status").read_text()
    return int(text.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def ingest(contents: dict[str, Any], path: Path, programs: Path = BIN) -> tuple[int, float, float]:
    """Into one agent on one core: the rows, the seconds from the first byte until every served
    model holds them, and its peak of memory in MB."""

    def is_served(name: str) -> bool:
        now = status(fleet, name=name)
        if now["rows_learned"] < now["rows"]:
            return False
        if now.get("rows_deferred"):  # until someone waits for them
            meshfit("wait", "-c", fleet.path, programs=programs)
            return True
        return bool(now["model_rows"] >= now["rows"])

    with running(contents, 1, 0, programs=programs) as fleet, on_cores(-1):
        start = time.perf_counter()
        rows = send(fleet, "a0", path)
        wait_until(lambda: all(map(is_served, ["", *contents.get("models", {})])), 60, 0.01)
        return rows, time.perf_counter() - start, resident_mb(fleet, "a0", "VmHWM")


def ingest_rate(contents: dict[str, Any], path: Path, programs: Path = BIN) -> float:
    runs = (ingest(contents, path, programs) for _ in range(REPEATS))
    return statistics.median(rows / took for rows, took, _ in runs)


def report(what: str, value: str, target: str = "", met: bool = True) -> None:
    verdict = f"{target}: {'met' if met else 'MISSED'}" if target else ""
    print(f"| {what} | {value} | {verdict} |", flush=True)


def compare(what: str, ours: float, theirs: float, target: float | None = None) -> None:
    """Both in rows a second."""
    value = f"{ours / theirs:.2f} times: {ours:,.0f} rows/s against {theirs:,.0f}"
    report(what, value, f"{target:g}" if target else "", ours / theirs >= (target or 0))
