"""What `make install` puts on a machine is accepted by the tools that read it."""

import re
import subprocess
from pathlib import Path

import pytest

from support.docker import run
from support.fleet import ROOT


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("make", "-C", ROOT, "install", f"PREFIX={folder}")
    return folder


def complaints(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stderr


def test_manual_pages_are_clean_and_name_every_option(prefix):
    for program, page in (("meshfit", "man1/meshfit.1"), ("meshfitd", "man8/meshfitd.8")):
        path = prefix / "share" / "man" / page
        assert complaints("man", "--warnings", "--local-file", path) == ""
        words = ["run", "--help"] if program == "meshfit" else ["--help"]
        options = set(re.findall(r"--[a-z-]+", run(prefix / "bin" / program, *words)))
        assert len(options) > 5
        assert options <= set(re.findall(r"--[a-z-]+", path.read_text().replace("\\-", "-")))


def test_units_are_valid_and_confined(prefix):
    units = list((prefix / "lib" / "systemd" / "system").iterdir())
    assert len(units) == 2
    for unit in units:
        assert complaints("systemd-analyze", "verify", "--man=no", unit) == ""
        run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_destdir_stages_and_uninstall_removes_all():
    stage = Path("stage").resolve()
    run("make", "-C", ROOT, "install", f"DESTDIR={stage}", "PREFIX=/opt/m")
    unit = stage / "opt/m/lib/systemd/system/meshfit-coordinator.service"
    assert "ExecStart=/opt/m/bin/meshfitd " in unit.read_text()
    assert (stage / "opt/m/share/meshfit/fleet.schema.json").is_file()
    run("make", "-C", ROOT, "uninstall", f"DESTDIR={stage}", "PREFIX=/opt/m")
    assert [path for path in stage.rglob("*") if path.is_file()] == []
