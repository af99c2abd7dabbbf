"""How soon an agent answers, and how soon a row is in every model."""

import csv
import json
import re
import statistics
import subprocess
import threading
import time
from pathlib import Path

from bench.job import document, ingest, on_cores, report, rows_file, running, send
from support.fleet import Fleet, wait_until

SECONDS = 3
REPEATS = 3
UNIT_MS = {"us": 0.001, "ms": 1, "s": 1000}


def _load(url: str, connections: int, body: str | None, pause_ms: int = 0) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    command = ["wrk", "--latency", "-t1", f"-c{connections}", f"-d{SECONDS}s", url]
    if body:
        pause = f"function delay() return {pause_ms} end\n" if pause_ms else ""
        Path("post.lua").write_text(f'wrk.method = "POST"\nwrk.body = [[{body}]]\n{pause}')
        command += ["--script", "post.lua"]
    text = subprocess.check_output(command, text=True)
    rate = re.search(r"Requests/sec:\s+([\d.]+)", text)
    tail = re.search(r"99%\s+([\d.]+)(\w+)", text)
    assert rate and tail and "Non-2xx" not in text, text
    return float(rate[1]), float(tail[1]) * UNIT_MS[tail[2]]


def _tail_under_ingest(fleet: Fleet, pause_ms: int) -> float:
    done = threading.Event()

    def keep_feeding() -> None:
        while not done.is_set():
            send(fleet, "a0", path)

    path = rows_file(400_000)
    feeder = threading.Thread(target=keep_feeding)
    feeder.start()
    try:
        return _load(fleet.url("a0", "/v1/predict"), 1, _bodies()["JSON"], pause_ms)[1]
    finally:
        done.set()
        feeder.join()


def _bodies() -> dict[str, str]:
    text = rows_file(1).read_text()
    row = next(csv.DictReader(text.splitlines()))
    return {"JSON": json.dumps({name: float(cell) for name, cell in row.items()}), "CSV": text}


def prediction() -> None:
    with running(document("exact"), 1, 0) as fleet, on_cores(-1):
        ingest(fleet, rows_file(2000))
        for name, body in _bodies().items():
            routes = ((fleet.url("a0", "/healthz"), None), (fleet.url("a0", "/v1/predict"), body))
            turns = [[_load(url, 8, sent)[0] for url, sent in routes] for _ in range(REPEATS)]
            health, rate = (statistics.median(rates) for rates in zip(*turns, strict=True))
            value = f"{rate:,.0f}/s; /healthz {health:,.0f}/s; ratio {rate / health:.2f}"
            report(f"single predictions, {name}", value, rate >= health / 2)


def tail() -> None:
    for method in ("exact", "consensus"):
        with running(document(method), 1) as fleet:
            ingest(fleet, rows_file(2000))
            for pace, pause_ms in (("1 ms apart", 1), ("back to back", 0)):
                ms = statistics.median(_tail_under_ingest(fleet, pause_ms) for _ in range(REPEATS))
                report(f"99th percentile in full {method} ingest, {pace}", f"{ms:.2f} ms", ms < 5)


def _spread_seconds(fleet: Fleet, source: str, total: int) -> float:
    def everywhere() -> bool:
        return all(fleet.get(agent, "/v1/status")["model_rows"] >= total for agent in fleet.ids)

    send(fleet, source, rows_file(1))
    start = time.perf_counter()
    wait_until(everywhere, interval=0.01)
    return time.perf_counter() - start


def freshness() -> None:
    with running(document("exact"), 12) as fleet:
        total = sum(send(fleet, agent, rows_file(2000)) for agent in fleet.ids)
        times = []
        for turn, agent in enumerate(fleet.ids):
            fleet.wait()
            times.append(_spread_seconds(fleet, agent, total + turn + 1))
    value = f"median {statistics.median(times):.2f} s; worst of 12 {max(times):.2f} s"
    report("one row into every model of a 12-ring", value, max(times) < 1)
