"""Plain ingest of 28 inputs and 256 Fourier features, on one core.

It is timed beside the last release too, if MESHFIT_RELEASES names a folder with 0.2/build/bin.
"""

import os
from pathlib import Path

from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge

from bench import rows
from bench.job import compare, ingest_rate, seconds

ROWS = 400_000


def _ridge() -> None:
    table = rows.read(rows.simulated(ROWS), [*(f"x{i + 1}" for i in range(rows.INPUTS)), "y"])
    gamma = 1 / (2 * rows.LENGTHSCALE**2)
    sampler = RBFSampler(gamma=gamma, n_components=rows.FEATURES, random_state=1)
    design = sampler.fit_transform(table.drop(columns="y").to_numpy())
    Ridge(copy_X=False, solver="cholesky").fit(design, table["y"].to_numpy())


def plain_ingest() -> None:
    path = rows.simulated(ROWS)
    ridge = ROWS / seconds(_ridge)
    for method, target in (("admm", 4), ("exact", None), ("consensus", None)):
        ours = ingest_rate(rows.plain(method), path)
        compare(f"`{method}`, against pandas, `RBFSampler` and `Ridge`", ours, ridge, target)
        if not target and (releases := os.environ.get("MESHFIT_RELEASES")):
            before = ingest_rate(rows.plain(method), path, Path(releases, "0.2/build/bin"))
            compare(f"`{method}`, against release 0.2", ours, before, 1)


BENCHMARKS = (plain_ingest,)
