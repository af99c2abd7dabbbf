"""How soon an agent answers over HTTP."""

import csv
import json
import re
import subprocess
import threading
from pathlib import Path

from bench import rows
from bench.job import on_cores, report, running, send
from support.fleet import Fleet

SECONDS = 2
UNIT_MS = {"us": 0.001, "ms": 1, "s": 1000}


def _load(url: str, connections: int, body: str | None) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    command = ["wrk", "--latency", "-t1", f"-c{connections}", f"-d{SECONDS}s", url]
    if body:
        Path("post.lua").write_text(f'wrk.method = "POST"\nwrk.body = [[{body}]]\n')
        command += ["--script", "post.lua"]
    text = subprocess.check_output(command, text=True)
    rate = re.search(r"Requests/sec:\s+([\d.]+)", text)
    tail = re.search(r"99%\s+([\d.]+)(\w+)", text)
    assert rate and tail and "Non-2xx" not in text, text
    return float(rate[1]), float(tail[1]) * UNIT_MS[tail[2]]


def _tail_under_ingest(fleet: Fleet, body: str) -> float:
    done = threading.Event()

    def keep_feeding() -> None:
        while not done.is_set():
            send(fleet, "a0", path)

    path = rows.simulated(40_000)
    feeder = threading.Thread(target=keep_feeding)
    feeder.start()
    try:
        return _load(fleet.url("a0", "/v1/predict"), 1, body)[1]
    finally:
        done.set()
        feeder.join()


def single_predictions() -> None:
    row = next(csv.DictReader(rows.simulated(1).read_text().splitlines()))
    body = json.dumps({name: float(cell) for name, cell in row.items()})
    with running(rows.plain("admm"), 1, 0) as fleet, on_cores(-1):
        send(fleet, "a0", rows.simulated(3000))
        fleet.wait()
        health = _load(fleet.url("a0", "/healthz"), 8, None)[0]
        rate = _load(fleet.url("a0", "/v1/predict"), 8, body)[0]
    report("One row a request, on one core", f"{rate:,.0f}/s, {rate / health:.2f} of `/healthz`")
    with running(rows.plain("admm"), 1) as fleet:
        send(fleet, "a0", rows.simulated(3000))
        report(
            "Its 99th percentile during full ingest", f"{_tail_under_ingest(fleet, body):.1f} ms"
        )


BENCHMARKS = (single_predictions,)
