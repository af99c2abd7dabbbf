"""What each release stored opens whole, and means the same. Never record a release again to make
these pass: see record.py."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from support.fleet import ROOT, meshfit, sole_use, wait_until
from upgrade.record import FIRST_CASES, LATER_CASES, PARTS, follow, post, predict

CASES = [f"0.1/{name}" for name in FIRST_CASES]
CASES += [f"0.2/{name}" for name in FIRST_CASES | LATER_CASES]


def unpack(case):
    release, name = case.split("/")
    with tarfile.open(ROOT / f"tests/fixtures/release-{release}.tar.xz") as archive:
        for entry in archive:
            if entry.isfile() and entry.name.startswith(f"{name}/"):
                path = Path(entry.name).relative_to(name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(entry).read())
    return load("seen.json")


def load(path):
    return json.loads(Path(path).read_text())


def values(predictions):
    """An amount, or the chance of a class. NaN for a row that lacks its lags."""
    return np.array([p.get("y", p.get("state_p_high")) if p else np.nan for p in predictions])


@pytest.mark.parametrize("case", CASES)
def test_model_files_predict_the_same(case):
    seen = unpack(case)
    for agent in ("a0", "a1"):
        now = values(predict("--model", f"{agent}-model.json", f"{agent}-probe.csv"))
        assert np.isfinite(now).sum() > PARTS["probe"] * 0.9
        np.testing.assert_allclose(now, values(seen[agent]["predictions"]), rtol=1e-6)


def status(fleet, agent):
    return fleet.get(agent, "/v1/status")


def shared(*source):
    return values(predict(*source, "--personal", "off", "a0-probe.csv"))


def allowed_miss(document):
    """The target's deviation is 1. Live consensus depends on when its agents happen to mix."""
    if document["learning"].get("schedule") == "live":
        return 0.25
    is_iterated = "classes" in document["model"]["targets"][0]
    return 0.05 if is_iterated or document["learning"]["method"] == "admm" else 1e-6


def check_models(fleet, seen):
    for agent in fleet.ids:
        then, now = seen[agent]["status"], status(fleet, agent)
        for key in ("method", "fingerprint", "rows", "topology_version"):
            assert now[key] == then[key], key
        assert now["withheld"] == then.get("withheld", 0)
        if "personal" in load(f"{agent}-model.json"):
            own = values(predict("-c", fleet.path, "--agent", agent, f"{agent}-probe.csv"))
            assert np.sqrt(np.nanmean((own - values(seen[agent]["predictions"])) ** 2)) < 0.1
    served = np.array([shared("-c", fleet.path, "--agent", agent) for agent in fleet.ids])
    miss = served - [shared("--model", f"{agent}-model.json") for agent in fleet.ids]
    assert np.sqrt(np.nanmean(miss**2)) < allowed_miss(fleet.document)
    topology = fleet.get(None, "/v1/topology")
    assert (topology["version"], topology["matrix"]) == (2, [[0.75, 0.25], [0.25, 0.75]])


def go_on(fleet, seen):
    """Keys, lags and a followed file's place hold: no row comes twice, and none lacks its past."""
    for agent in fleet.ids:
        rows = seen[agent]["status"]["rows"]
        for part in ("first", "last"):
            post(fleet, agent, part)
        assert status(fleet, agent)["rows"] == rows
        header, *lines = Path(f"{agent}-next.csv").read_text().splitlines(keepends=True)
        Path(f"{agent}-next.csv").write_text(header + "".join(lines[:-20]))
        assert post(fleet, agent, "next")["accepted"] == len(lines) - 20
        with Path(f"{agent}-followed.csv").open("a") as followed:
            followed.writelines(lines[-20:])
        before = status(fleet, agent)["ingest"]["accepted"]
        follow(fleet, agent, rows + len(lines) - 19)
        assert 14 <= status(fleet, agent)["ingest"]["accepted"] - before <= 20  # after a gap
    fleet.wait()


def check_kept_rows(fleet, case):
    """Other features make the agents learn every row anew."""
    rows = {agent: status(fleet, agent)["rows"] for agent in fleet.ids}
    before = status(fleet, "a0")["fingerprint"]
    # 0.1 did not let the followed file take its two lags from the stream that it continues.
    gained = 2 if case in ("0.1/exact", "0.1/live") else 0
    fleet.document["model"]["inputs"][0]["scale"] *= 2
    fleet.save()
    meshfit("rebuild", "-c", fleet.path, "--yes")
    for agent in fleet.ids:
        wait_until(lambda agent=agent: status(fleet, agent)["fingerprint"] != before)
        assert status(fleet, agent)["rows"] == rows[agent] + gained


@pytest.mark.parametrize("case", CASES)
def test_state_folders_open_whole(fleets, case):
    seen = unpack(case)
    with sole_use(seen["host"]):  # a stored topology holds its addresses
        fleet = fleets(load("fleet.json"), host=seen["host"])
        try:
            fleet.start().wait()
            check_models(fleet, seen)
            fleet.stop()  # what was migrated opens too
            fleet.start().wait()
            check_models(fleet, seen)
            go_on(fleet, seen)
            check_kept_rows(fleet, case)
        finally:
            fleet.stop()
