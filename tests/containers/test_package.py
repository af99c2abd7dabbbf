"""The Debian package, on a machine that has never seen the source."""

import json
from pathlib import Path

from support.docker import run
from support.fleet import ROOT, meshfit

SCRIPT = """
{ apt-get update -qq && apt-get install -y -qq --no-install-recommends /given/*.deb; } >&2
su meshfit -s /bin/sh -c 'meshfit run /given/rows.csv --target y --agents 3 --count 64 --json'
"""


def test_the_installed_package_runs_a_fleet(base_image):
    run("make", "-C", ROOT, "deb")
    given = Path("given").resolve()
    given.mkdir()
    newest = max((ROOT / "build").glob("meshfit_*.deb"), key=lambda path: path.stat().st_mtime)
    (given / newest.name).write_bytes(newest.read_bytes())
    (given / "rows.csv").write_text(meshfit("simulate", "--rows", 3000))
    volume = f"--volume={given}:/given:ro"
    result = json.loads(run("docker", "run", "--rm", volume, base_image, "sh", "-ec", SCRIPT))
    assert result["converged"]
    assert result["rmse"]["worst_agent"] < result["rmse"]["mean_only"] / 2
