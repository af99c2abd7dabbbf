"""What ten times the rows, inputs, series or models cost, on one core."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import rows
from bench.job import ingest, init, on_cores, report
from support.fleet import BIN

Cost = tuple[float, float]  # seconds, and the peak of memory in MB


def _command(*words: object) -> Cost:
    """A child of this process would start from its peak, so GNU time comes between."""
    command = ["time", "--format=%M", "--output=peak.txt", str(BIN / "meshfit"), *map(str, words)]
    with on_cores(0), Path("output.txt").open("w") as output:
        start = time.perf_counter()
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, check=False)
        took = time.perf_counter() - start
    assert done.returncode == 0, done.stderr
    return took, int(Path("peak.txt").read_text()) * 1024 / 1e6


def _agent(document: dict[str, Any], path: Path) -> Cost:
    return ingest(document, path)[1:]


def _tenfold(what: str, size: int, cost: Callable[[int], Cost]) -> None:
    (short, small), (long, large) = cost(size), cost(10 * size)
    value = (
        f"{long / short:.1f} times: {short:.2f} s to {long:.2f} s; {small:.0f} to {large:.0f} MB"
    )
    report(what.format(f"{size:,} to {10 * size:,}"), value, "12", long <= 12 * short)


def _tuning(path: Path) -> Cost:
    return _command("init", path, "--target=y", "--agents=1", "-o", "tuned.json")


def more_rows() -> None:
    size, file = 40_000, rows.simulated
    _tenfold("`init`, {} rows", size, lambda n: _tuning(file(n)))
    fitting = ("fit", "-c", "tuned.json", "-o", "model.json")
    _tenfold("`fit`, {} rows", size, lambda n: _command(*fitting, file(n)))
    _tenfold(
        "`predict`, {} rows", size, lambda n: _command("predict", "--model=model.json", file(n))
    )
    _tenfold("Ingest, {} rows", size, lambda n: _agent(rows.plain("admm"), file(n)))


def more_inputs() -> None:
    _tenfold("`init`, 3,000 rows of {} inputs", 100, lambda n: _tuning(rows.simulated(3000, n)))
    _tenfold(
        "Ingest, 40,000 rows of {} inputs",
        28,
        lambda n: _agent(rows.plain("admm", n), rows.simulated(40_000, n)),
    )


def more_series() -> None:
    document = rows.forecast()
    _tenfold("Ingest of forecasts, {} series", 100, lambda n: _agent(document, rows.meters(n, 200)))


def more_models() -> None:
    document = init(rows.simulated(3000), "--target=y", "--features=fourier", "--agents=1")
    recipe = {key: document[key] for key in ("model", "learning") if key in document}

    def cost(count: int) -> Cost:
        models = {f"m{i}": recipe for i in range(1, count)}
        return _agent(document | {"models": models}, rows.simulated(40_000))

    _tenfold("Ingest, {} models", 1, cost)


BENCHMARKS = (more_rows, more_inputs, more_series, more_models)
