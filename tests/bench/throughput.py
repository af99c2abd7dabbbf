"""One agent's rate: against its peers, on two cores, and as the rows grow."""

import json
import statistics
import subprocess
from collections.abc import Callable
from typing import Any

from bench import peers
from bench.job import document, ingest, on_cores, report, resident_mb, rows_file, running
from support.fleet import BIN

ROWS = 400_000
REPEATS = 5


def _median(measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(REPEATS))


def _agent(method: str, *cores: int) -> tuple[float, Any]:
    """Rows a second, and the coefficients learned. The sender runs on the last core."""
    path = rows_file(ROWS)
    rates = []
    for _ in range(REPEATS):
        with running(document(method), 1, *cores) as fleet, on_cores(-1):
            rows, seconds = ingest(fleet, path, times=3)
            rates.append(rows / seconds)
            coefficients = fleet.get("a0", "/v1/model")["coefficients"]
    return statistics.median(rates), coefficients


def _compare(name: str, ours: float, theirs: float, target: float | None = None) -> None:
    ratio = ours / theirs
    met = None if target is None else ratio >= target
    report(name, f"{theirs:,.0f} rows/s; ratio {ratio:.2f}", met)


def exact() -> None:
    ours, _ = _agent("exact", 0)
    with on_cores(0):
        ridge = _median(lambda: peers.ridge(rows_file(ROWS)))
        blas = json.loads(subprocess.check_output([BIN.parent / "tests" / "blas"]))
    report("OpenBLAS kernel", f"{blas['kernel']}; the peers' is {peers.kernel()}")
    wanted = min(4 * ridge, 0.75 * blas["rows_per_second"])
    report("exact, one core", f"{ours:,.0f} rows/s; target {wanted:,.0f}", ours >= wanted)
    _compare("pandas + RBFSampler + Ridge", ours, ridge)
    _compare("dgemm and dsyrk alone", ours, blas["rows_per_second"])


def consensus() -> None:
    ours, _ = _agent("consensus", 0)
    report("live consensus, one core", f"{ours:,.0f} rows/s")
    path = rows_file(ROWS)
    with on_cores(0):
        _compare("pandas + RBFSampler + SGDRegressor", ours, _median(lambda: peers.sgd(path)), 6)
        _compare("Vowpal Wabbit, quadratic", ours, _median(lambda: peers.wabbit(path)), 5)
        _compare("River", ours, _median(lambda: peers.river(path)))


def cores() -> None:
    for method in ("exact", "consensus"):
        one, alone = _agent(method, 0)
        two, together = _agent(method, 0, 1)
        gap = max(abs(a - b) for a, b in zip(alone[0], together[0], strict=True))
        value = f"{two:,.0f} rows/s; ratio {two / one:.2f}; coefficients differ by {gap:.0e}"
        report(f"{method}, two cores", value, two / one >= 1.6 and gap < 1e-6)


def growth() -> None:
    path = rows_file(ROWS)
    figures = []
    for times in (5, 50):
        with running(document("exact"), 1) as fleet:
            rows, seconds = ingest(fleet, path, times)
            figures.append((seconds, resident_mb(fleet, "a0", "VmHWM")))
            report(f"exact, {rows:,} rows", f"{seconds:.1f} s; peak {figures[-1][1]:.1f} MB")
    time_ratio, memory_ratio = (large / small for small, large in zip(*figures, strict=True))
    value = f"{time_ratio:.1f} times the time, {memory_ratio:.2f} times the memory"
    report("ten times the rows", value, time_ratio <= 11 and memory_ratio <= 1.1)
