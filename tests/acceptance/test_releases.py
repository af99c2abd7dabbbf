"""Beside the programs and the manual of earlier releases, which are built from git history.
MESHFIT_RELEASES may name a folder that has them already, as 0.1/build/bin and so on."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.broker import mqtt_status
from support.fleet import ROOT, meshfit, meshfit_json, wait_until
from support.manual import blocks, run_examples

COMMITS = {"0.1": "5ac0279", "0.2": "869277a"}
PAGES = """README api changes exact features feeds fleet-file getting-started install models
monitoring operations personal rows security studies topology trust"""
# The steps that docs/changelog.md asks for: in that page, this text becomes that one.
UPGRADE_STEPS: dict[str, list[tuple[str, str]]] = {}


def check_out(release, folder, *paths):
    folder.mkdir(parents=True, exist_ok=True)
    tar = subprocess.check_output(["git", "-C", ROOT, "archive", COMMITS[release], *paths])
    subprocess.run(["tar", "-x", "-C", folder], input=tar, check=True)


def programs(release):
    folder = Path(os.environ.get("MESHFIT_RELEASES", ROOT / "build/releases"), release)
    if not (folder / "build/bin/meshfitd").exists():
        check_out(release, folder)
        flags = ["VARIANT=release", "CFLAGS=-O1", "WARNINGS=-w"]
        subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", folder, *flags], check=True)
    return folder / "build/bin"


@pytest.mark.parametrize("page", PAGES.split())
def test_the_last_manuals_examples_run(tmp_path_factory, page):
    tree = tmp_path_factory.mktemp("release")
    check_out("0.2", tree, "README.md", "docs", "conf")
    script = "\n".join(blocks(next(tree.rglob(f"{page}.md")), "sh"))
    assert script
    for old, new in UPGRADE_STEPS.get(page, []):
        assert old in script
        script = script.replace(old, new)
    run_examples(script, tree / "conf")


@pytest.mark.parametrize("release", COMMITS)
def test_another_release_is_refused_by_name_while_both_go_on(fleets, release):
    old = programs(release)
    Path("rows.csv").write_text(meshfit("simulate", "--rows", 300))
    model = {
        "inputs": [{"name": f"x{i}"} for i in (1, 2, 3)],
        "targets": [{"name": "y"}],
        "features": {"kind": "linear"},
    }
    fleet = fleets({"model": model, "learning": {"method": "exact"}}, 2)
    fleet.start("a0").start("a1", programs=old)

    def refusals(agent):
        status = fleet.get(agent, "/v1/status")
        return " ".join(peer["reason"] or "" for peer in status["peers"] + status["strangers"])

    wait_until(lambda: all(re.search("release|version", refusals(agent)) for agent in fleet.ids))
    for agent in fleet.ids:
        url = fleet.url(agent)
        meshfit("feed", "--url", url, "rows.csv")
        wait_until(lambda agent=agent: fleet.get(agent, "/v1/model")["rows"] == 300)
        assert len(meshfit_json("predict", "--url", url, "rows.csv")["predictions"]) == 300

    fleet.stop("a1")
    fleet.start("a1", None).wait()
    assert [fleet.get(agent, "/v1/model")["rows"] for agent in fleet.ids] == [600, 600]


@pytest.mark.parametrize("release", COMMITS)
def test_messages_that_wait_at_a_broker_through_the_upgrade_are_learned(subscribed, release):
    fleet, broker = subscribed(programs=programs(release))
    for rows in (5, 10):
        fleet.stop()
        broker.publish([("p/row", '{"x": 1, "y": 2}')] * 5)
        fleet.start("a0")
        wait_until(lambda: mqtt_status(fleet)["accepted"] == 5)
        assert fleet.get("a0", "/v1/status")["rows"] == rows
