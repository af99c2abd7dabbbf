"""The read-back audit on routes: what can others learn of the rows that a0 gets one by one?

tests/sim/read_back_test.c does the same for gossip. The auditor here is given more than any member
has: the owner's view of a1's model, and every row but those that it is after.
"""

import json
import re
import time

import numpy as np
import pytest

from support.fleet import ROOT, http, meshfit, wait_until

LEVELS = ["common", "usual", "rare"]
MODEL = {
    "inputs": [*({"name": name} for name in "abc"), {"name": "kind", "levels": LEVELS}],
    "targets": [{"name": "y"}],
    "features": {"kind": "linear"},
}
WIDTH = 7
BATCH = 2 * WIDTH
NEAR = 0.05  # deviations, in every input
# Counts, health and running errors may change with every row, and so may clocks and traffic.
MAY_CHANGE = re.compile(
    r"rows|withheld|ingest|storage|bytes|health|rmse|drift|flush|_s$|seconds|time|request|poll"
    r"|reason|converged|needs_exchanges|has_shared|memory|answers_total|connections|disagreement"
)


def draw(seed, count):
    """Columns a, b, c, the level and y. The fourth row alone has the rare level."""
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(count, 3))
    levels = random.integers(0, 2, count)
    levels[3] = 2
    return np.column_stack([inputs, levels, inputs.sum(axis=1) + random.normal(size=count)])


def design(rows):
    return np.column_stack([np.ones(len(rows)), rows[:, :3], np.eye(3)[rows[:, 3].astype(int)]])


def post(fleet, agent, rows):
    records = [dict(zip("abc", r, strict=False), kind=LEVELS[int(r[3])], y=r[4]) for r in rows]
    body = json.dumps(records).encode()
    status, _ = http(
        fleet.url(agent, "/v1/rows"), body, headers={"Content-Type": "application/json"}
    )
    assert status == 200


def send(fleet, agent, rows):
    post(fleet, agent, rows)
    fleet.wait()


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}.{key}")
    else:
        yield path, value


def readable_routes(role):
    document = json.loads((ROOT / "daemon" / role / "assets" / "openapi.json").read_text())
    return [path for path, methods in document["paths"].items() if "get" in methods]


def view(fleet):
    """All that a1 and the coordinator serve, and what the coordinator may ask of a0."""
    routes = [("a0", path) for path in ("/v1/status", "/metrics", "/v1/topology")]
    routes += [("a1", path) for path in readable_routes("node")]
    routes += [(None, path) for path in readable_routes("coordinator") if path != "/v1/history"]
    seen = {}
    for agent, path in routes:
        body = http(fleet.url(agent, path))[1]
        if path == "/metrics":
            found = [line.rsplit(" ", 1) for line in body.decode().splitlines() if line[0] != "#"]
        else:
            found = leaves(json.loads(body)) if body[:1] == b"{" else [("", body)]
        seen |= {(agent, path, key): value for key, value in found if not MAY_CHANGE.search(key)}
    return seen


def differences(before, after):
    return {key: (before.get(key), after[key]) for key in after if before.get(key) != after[key]}


def at_rest(fleet):
    """A wait leaves the fleet talking for a moment, and nothing else says when that is over."""
    last, since, deadline = view(fleet), time.monotonic(), time.monotonic() + 20
    while time.monotonic() < since + 2:
        changed = differences(last, last := view(fleet))
        since = time.monotonic() if changed else since
        assert since < deadline, changed
        time.sleep(0.1)
    return last


def read_back(known, before, after):
    """One new row moves a ridge fit along its own features, so this is that row's inputs."""
    features = design(known)
    pull = (features.T @ features + np.diag([0] + [1] * (WIDTH - 1))) @ (after - before)
    return pull[1:4] / pull[0]


def audit(fleets, count, **learning):
    """Returns how many of a0's first rows the auditor finds, and the counts at which a1's model
    changed."""
    settings = {"guard": False, "tolerance": 1e-6, **learning}
    fleet = fleets({"model": MODEL, "learning": {"method": "admm", **settings}}, 2).start()
    known, secret = draw(1, 60), draw(2, count)
    send(fleet, "a1", known)
    found, changes = 0, []
    before = fleet.get("a1", "/v1/model")
    for i, row in enumerate(secret):
        send(fleet, "a0", [row])
        after = fleet.get("a1", "/v1/model")
        thetas = [np.ravel(model["coefficients"]) for model in (before, after)]
        if np.abs(thetas[1] - thetas[0]).max() > 1e-4:
            first = changes[-1] if changes else 0
            guess = read_back(np.vstack([known, secret[:first]]), *thetas)
            found += (np.abs(secret[first : i + 1, :3] - guess).max(axis=1) < NEAR).sum()
            changes.append(i + 1)
        before = after
    return found, changes


def test_every_row_is_read_back_when_each_is_shared(fleets):
    assert audit(fleets, 5, min_new_rows=1) == (5, [1, 2, 3, 4, 5])


def test_no_row_is_read_back_from_batches(fleets):
    assert audit(fleets, 2 * BATCH + 1) == (0, [BATCH, 2 * BATCH])


@pytest.mark.parametrize("shared", [0, BATCH], ids=["before the first batch", "after it"])
def test_rows_that_stay_home_change_no_route_but_the_agents_own_predictions(fleets, shared):
    fleet = fleets({"model": MODEL | {"edge": 4}, "learning": {"method": "admm"}}, 2).start()
    rows = draw(3, shared + BATCH - 1)
    rows[shared:, 4] += 5
    send(fleet, "a1", draw(1, BATCH))
    if shared:
        send(fleet, "a0", rows[:shared])
    send(fleet, "a0", rows[shared : shared + 1])
    before = at_rest(fleet)
    assert len(before) > 200

    def prediction(agent):
        text = meshfit(
            "predict", "-c", fleet.path, "--agent", agent, "-", stdin="a,b,c,kind\n0,0,0,usual\n"
        )
        return float(text.split()[1])

    post(fleet, "a0", rows[shared + 1 :])
    wait_until(lambda: fleet.get("a0", "/v1/status")["rows_held_back"] == BATCH - 1)
    assert differences(before, at_rest(fleet)) == {}
    assert prediction("a0") > prediction("a1") + 1
    assert f"{BATCH - 1} rows stay home" in meshfit("wait", "-c", fleet.path)
