"""Runs the named groups or benchmarks, or all, and prints Markdown tables. Use a quiet machine."""

import contextlib
import sys
import tempfile
import time
import traceback
import warnings

from meshfit import MeshfitWarning

from bench import features, growth, latency, table, throughput
from bench.job import report
from support.fleet import BIN

GROUPS = {
    "table": table.BENCHMARKS,
    "throughput": throughput.BENCHMARKS,
    "growth": growth.BENCHMARKS,
    "features": features.BENCHMARKS,
    "latency": latency.BENCHMARKS,
}


def main(names: list[str]) -> bool:
    """False if a benchmark could not run. A missed target is a result like any other."""
    known = [*GROUPS, *(each.__name__ for group in GROUPS.values() for each in group)]
    if unknown := set(names) - set(known):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are: {' '.join(known)}")
    warnings.simplefilter("ignore", MeshfitWarning)
    all_ran = True
    for title, group in GROUPS.items():
        chosen = [each for each in group if not names or {title, each.__name__} & set(names)]
        if not chosen:
            continue
        start = time.monotonic()
        print(f"\n## {title}\n\n| What | Measured | Target |\n| --- | --- | --- |", flush=True)
        for benchmark in chosen:
            try:
                benchmark()
            except Exception:
                traceback.print_exc()
                report(benchmark.__name__, "FAILED")
                all_ran = False
        print(f"\nThat took {time.monotonic() - start:.0f} s.")
    return all_ran


# Beside the programs, since /tmp may be memory, where fsync costs nothing.
with tempfile.TemporaryDirectory(dir=BIN.parent) as folder, contextlib.chdir(folder):
    sys.exit(not main(sys.argv[1:]))
