"""The README's commands and `make install`, from a fresh clone in a clean Debian container."""

import json
import re

from support import docker
from support.fleet import ROOT

INSTALL = """
make install
cd / && rm -rf /clone
meshfit simulate --rows 3000 > rows.csv
meshfit run rows.csv --target y --agents 3 --json
"""


def test_two_commands_do_all_the_set_up(tmp_path):
    commands = re.findall(r"^(.*make (?:demo|test))\b", (ROOT / "README.md").read_text(), re.M)[:2]
    docker.run("git", "clone", "--quiet", ROOT, "clone")
    script = "\n".join(["cp -a /given /clone", "cd /clone", *commands, INSTALL])
    volume = f"--volume={tmp_path / 'clone'}:/given:ro"
    command = ("sh", "-ec", f"exec 2>&1\n{script}")
    output = docker.run("docker", "run", "--rm", "--init", volume, docker.base_image(), *command)
    print(*re.findall(r"^(?:Installing with|.*Synthesis).*", output, re.M), sep="\n")
    assert len(re.findall(r"Tested: \d+ .* Failing: 0", output)) == 3
    assert json.loads(output.splitlines()[-1])["converged"]
