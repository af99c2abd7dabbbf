"""What `meshfit deploy` writes, as Docker reads it."""

import json
from pathlib import Path

from support.docker import Compose, inspect, run
from support.fleet import meshfit, meshfit_json, wait_until

MODEL = {
    "inputs": [{"name": f"x{i}", "center": 0.5, "scale": 0.3} for i in (1, 2, 3)],
    "targets": [{"name": "y"}],
    "features": {"kind": "fourier", "count": 16, "seed": 1, "lengthscale": 2},
}
AWKWARD_IDS = ['${HOME} $$ "q" \\ #: {{.Node}}', "-c Zürich/../\u2028*", "plain"]


def test_a_lockstep_fleet_with_awkward_ids_runs_and_names_who_stalls_it(image, fleets):
    fleet = fleets(
        {
            "model": MODEL,
            "learning": {"method": "consensus", "schedule": "lockstep"},
            "agents": [{"id": name} for name in AWKWARD_IDS],
        }
    )
    meshfit("keygen", "-c", fleet.path, "--https")
    written = meshfit_json("deploy", "compose", "-c", fleet.path, "--image", image)
    meshfit("simulate", "--objects", 3, "--rows", 200, "-o", "rows")

    def status():
        return meshfit_json("status", "-c", fleet.path)

    with Compose(written["files"][0]) as project:
        services = [written["services"][name] for name in AWKWARD_IDS]
        wait_until(lambda: all(map(project.is_healthy, [*services, "coordinator"])), interval=0.5)
        assert [agent["id"] for agent in status()["agents"]] == AWKWARD_IDS
        container = project.container(services[2])
        assert inspect(container)["HostConfig"]["Memory"] >= 512 << 20
        secrets = run("docker", "exec", container, "ls", "/run/secrets").split()
        assert secrets == ["agent-plain.credentials", "ca.pem", "fleet.json"]

        for i in (0, 1):
            fleet.feed(AWKWARD_IDS[i], "--end", f"rows/object-{i}.csv")
        wait_until(lambda: "plain" in (status().get("reason") or ""))
        print(status()["reason"])
        fleet.feed("plain", "--end", "rows/object-2.csv")
        fleet.wait()
        assert status()["rows"] == 600


def test_deployments_for_several_hosts_are_valid():
    hosts = ["north.example", "south.example", "south.example"]
    agents = [
        {"id": name, "gossip": f"{host}:{7401 + 2 * i}", "http": f"{host}:{7402 + 2 * i}"}
        for i, (name, host) in enumerate(zip(AWKWARD_IDS, hosts, strict=True))
    ]
    document = {"version": 1, "model": MODEL, "agents": agents}
    Path("fleet.json").write_text(json.dumps(document))

    files = meshfit_json("deploy", "compose", "-c", "fleet.json")["files"]
    counts = [len(Compose(file)("config", "--services").split()) for file in files]
    assert counts == [1, 2]
    assert len(list(Path(files[0]).parent.glob("secrets/*.credentials"))) == 1

    [stack] = meshfit_json("deploy", "swarm", "-c", "fleet.json")["files"]
    text = run("docker", "stack", "config", "--compose-file", stack)
    assert text.count("node.labels.meshfit.host == south.example") == 2
