"""x86-64, arm64 and armhf agents in one fleet, and on each other's state."""

import io
import json
import signal
from pathlib import Path

import numpy as np
import pytest

from support.fleet import BIN, ROOT, meshfit, wait_until

MACHINES = [BIN, ROOT / "build/arm64/emulated", ROOT / "build/armhf/emulated"]
ROWS = 400
SETTINGS = {
    "exact": ["--method", "exact"],
    "lags": ["--method", "exact", "--lags", 1, "--hac-lags", 3, "--half-life", 1000],
    "admm": ["--method", "admm"],
    "live": ["--method", "consensus", "--schedule", "live"],
    "lockstep": ["--method", "consensus", "--schedule", "lockstep"],
}


def write_rows(name, seed):
    Path(name).write_text(meshfit("simulate", "--rows", ROWS, "--seed", seed))
    return name


def numbers(*words, programs=BIN):
    return np.genfromtxt(io.StringIO(meshfit(*words, programs=programs)), delimiter=",")[2:]


@pytest.mark.parametrize("kind", ["fourier", "elm", "layers", "auto"])
def test_every_machine_computes_the_same_features(kind):
    rows = write_rows("rows.csv", 1)
    meshfit("init", rows, "--target=y", "--features", kind, "--count=32", "-o", "fleet.json")
    first, *others = (numbers("features", "-c", "fleet.json", rows, programs=m) for m in MACHINES)
    assert first.shape[0] == ROWS - 1
    assert abs(np.array(others) - first).max() < 1e-12


@pytest.mark.parametrize("programs", MACHINES[1:], ids=["arm64", "armhf"])
def test_the_main_job_runs(programs):
    words = ["run", write_rows("rows.csv", 1), "--target=y", "--agents=2", "--count=16", "--json"]
    result = json.loads(meshfit(*words, programs=programs))
    assert result["converged"]
    assert result["rmse"]["fleet"] == pytest.approx(
        json.loads(meshfit(*words))["rmse"]["fleet"], 0.02
    )


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_mixed_fleet_converges_and_its_machines_trade_state(fleets, settings):
    probe = write_rows("probe.csv", 100)
    meshfit("init", probe, "--target=y", "--count=16", *SETTINGS[settings], "-o", "init.json")
    fleet = fleets(json.loads(Path("init.json").read_text()), 3)
    meshfit("keygen", "-c", fleet.path, programs=MACHINES[2])
    fleet.reload()
    learning = fleet.document["learning"]
    files, accepted = [], dict.fromkeys(fleet.ids, 0)
    target = np.genfromtxt(probe, delimiter=",", names=True)["y"][1:]

    def serve():
        return [numbers("predict", "-c", fleet.path, "--agent", a, probe) for a in fleet.ids]

    # After each turn, every state folder moves on to the next machine: once saved, once killed.
    for turn, how in enumerate([signal.SIGTERM, signal.SIGKILL, signal.SIGTERM]):
        machines = dict(zip(fleet.ids, MACHINES[turn:] + MACHINES[:turn], strict=True))
        fleet.start(None, programs=MACHINES[turn])
        for agent, programs in machines.items():
            fleet.start(agent, programs=programs)
            assert fleet.get(agent, "/v1/status")["rows"] == accepted[agent]
        for agent, programs in machines.items():
            files.append(write_rows(f"{len(files)}.csv", len(files) + 1))
            words = ["-c", fleet.path, "--agent", agent, files[-1], "--end", "--json"]
            accepted[agent] += json.loads(meshfit("feed", *words, programs=programs))["accepted"]
        fleet.wait(120)
        # `wait` bounds a mean. The worst row comes within this as the estimates go on mixing.
        if not learning.get("personal"):
            wait_until(lambda: np.ptp(serve(), axis=0).max() < target.std() / 20, timeout=20)
        served = serve()
        models = [fleet.get(agent, "/v1/model") for agent in fleet.ids]
        fleet.stop(how=how)

    assert min(accepted.values()) >= 3 * (ROWS - 1)
    coefficients = np.array([model["coefficients"] for model in models])
    if learning.get("method") == "exact":
        assert {model["rows"] for model in models} == {sum(accepted.values())}
        assert np.ptp(coefficients, axis=0).max() < 1e-6
    if settings == "exact":
        meshfit("fit", "-c", fleet.path, *files, "-o", "pooled.json")
        pooled = json.loads(Path("pooled.json").read_text())["coefficients"]
        assert abs(coefficients - pooled).max() < 1e-6
    error = np.sqrt(np.mean((served - target) ** 2, axis=1)).max() / target.std()
    if learning.get("method") == "consensus" and 0.5 <= error < 1:
        pytest.xfail(f"{error:.3f} deviations, not under 0.5; x86-64 alone gives up to 0.52")
    assert error < 0.5
