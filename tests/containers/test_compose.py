"""The docker-compose.yml at the top, as a user runs it, and then under faults."""

import json
import os
import socket
import time

import pytest

from support.docker import Compose, inspect, run
from support.fleet import ROOT, http, wait_until

AGENTS = [f"a{i}" for i in range(5)]
# On a quiet machine, `make test-containers WITHIN=10` holds each fault and repair to that time.
WITHIN_S = float(os.environ.get("WITHIN", 60))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Demo(Compose):
    def __init__(self, image, fleet="fleet.json"):
        self.port = free_port()
        ports = {"MESHFIT_PORT": str(self.port), "MESHFIT_AGENT_PORT": str(free_port())}
        super().__init__(
            ROOT / "docker-compose.yml", {"MESHFIT_IMAGE": image, "MESHFIT_FLEET": fleet} | ports
        )
        self.token = ""

    def read_token(self):
        return self("exec", "-T", "sensors", "cat", "/var/lib/meshfit-secrets/token")

    def get(self, url):
        status, body = http(url, headers={"Authorization": f"Bearer {self.token}"})
        assert status == 200, body
        return json.loads(body)

    def status(self):
        return self.get(f"http://127.0.0.1:{self.port}/v1/status")

    def states(self):
        return {agent["id"]: agent["state"] for agent in self.status()["agents"]}

    def agent_status(self, agent):
        return self.get(f"http://{self.address(agent)}:7402/v1/status")

    def peer(self, agent, other):
        return next(peer for peer in self.agent_status(agent)["peers"] if peer["id"] == other)

    def is_whole(self):
        return self.status()["converged"] and all(
            peer["state"] == "up" for agent in AGENTS for peer in self.agent_status(agent)["peers"]
        )

    def curl(self, path, *options):
        authorization = f"Authorization: Bearer {self.token}"
        url = f"http://127.0.0.1:{self.port}{path}"
        return json.loads(run("curl", "-fsS", "--noproxy", "*", "-H", authorization, *options, url))


@pytest.fixture(scope="module")
def project(image):
    with Demo(image) as demo:
        demo.token = demo.read_token()
        yield demo


@pytest.fixture
def demo(project):
    wait_until(project.is_whole, interval=0.2)
    return project


def promptly(what, condition):
    start = time.monotonic()
    wait_until(condition, timeout=WITHIN_S, interval=0.2)
    print(f"{what} after {time.monotonic() - start:.1f} s")


def test_converges_while_the_sensors_stream(demo):
    rows = demo.curl("/v1/status")["rows"]
    wait_until(lambda: (now := demo.curl("/v1/status"))["converged"] and now["rows"] > rows + 100)
    wait_until(lambda: all(map(demo.is_healthy, ["coordinator", *AGENTS])), interval=1)


def test_starts_from_nothing_and_renews(demo):
    def versions():
        return demo.status()["renewal"]["versions"]

    wait_until(lambda: len(versions()) >= 3, timeout=120, interval=0.5)
    print(versions())
    assert demo.get(f"http://{demo.address('a0')}:7402/v1/recipe")["version"] >= 4


def test_converges_under_admm_too(image):
    with Demo(image, "admm.json") as demo:
        demo.token = demo.read_token()
        wait_until(lambda: (now := demo.status())["converged"] and now["rows"] > 500, timeout=120)
        assert demo.status()["method"] == "admm"
        wait_until(lambda: demo.get(f"http://{demo.address('a3')}:7402/v1/model")["rows"] > 400)


def test_is_closed_to_strangers_and_not_root(demo):
    assert http(f"http://127.0.0.1:{demo.port}/v1/status")[0] == 401
    for service in ("coordinator", "a0"):
        container = demo.container(service)
        bindings = inspect(container)["HostConfig"]["PortBindings"].values()
        assert {binding["HostIp"] for each in bindings for binding in each} == {"127.0.0.1"}
        assert run("docker", "exec", container, "id", "-u") == "10001"
        held = run("docker", "exec", container, "find", "/var/lib/meshfit-secrets", "-type", "f")
        assert held.endswith(f"{service}.credentials") and "\n" not in held
    run("docker", "start", "--attach", demo.container("keygen"))
    assert demo.read_token() == demo.token


def test_new_weights_reach_every_container(demo):
    row = [0.4, 0.3, 0, 0, 0.3]
    matrix = [row[-i:] + row[:-i] for i in range(5)]
    before = demo.curl("/v1/topology")["version"]
    after = demo.curl("/v1/topology", "-X", "PUT", "-d", json.dumps({"matrix": matrix}))
    assert after["version"] > before
    assert after["matrix"] == matrix
    for agent in AGENTS:
        wait_until(lambda a=agent: demo.agent_status(a)["topology_version"] == after["version"])


def test_a_partition_is_never_converged(demo):
    for agent in AGENTS[:2]:
        demo.cut(agent, *AGENTS[2:])
    try:
        promptly(
            "partition named",
            lambda: (
                "partition" in (demo.status().get("reason") or "")
                and "timed out" in (demo.peer("a1", "a2").get("reason") or "")
            ),
        )
        print(demo.status()["reason"])
        rows = demo.status()["rows"]
        while (status := demo.status())["rows"] < rows + 300:
            assert not status["converged"]
            time.sleep(0.1)
    finally:
        for agent in AGENTS[:2]:
            demo.mend(agent)
    promptly("partition healed", demo.is_whole)


def test_a_silently_dead_link(demo):
    demo.cut("a2", "a3")
    try:
        promptly(
            "dead link named",
            lambda: (
                demo.peer("a2", "a3")["state"] == "down"
                and demo.peer("a3", "a2")["state"] == "down"
            ),
        )
        assert "timed out" in demo.peer("a2", "a3")["reason"]
    finally:
        demo.mend("a2")
    promptly("dead link healed", demo.is_whole)


def test_a_frozen_agent(demo):
    run("docker", "pause", demo.container("a3"))
    try:
        promptly(
            "frozen agent named",
            lambda: demo.states()["a3"] == "down" and demo.peer("a2", "a3")["state"] == "down",
        )
        status = demo.status()
        assert not status["converged"]
        assert "a3" in status["reason"]
    finally:
        run("docker", "unpause", demo.container("a3"))
    promptly("frozen agent healed", demo.is_whole)


def test_an_agent_back_under_a_new_address(demo, image):
    old_address = demo.address("a4")
    rows = demo.agent_status("a4")["rows"]
    run("docker", "stop", demo.container("a4"))
    promptly("absent agent named", lambda: demo.states()["a4"] == "down")
    squatter = run("docker", "run", "--detach", "--network", demo.network, image, "sleep", 600)
    try:
        run("docker", "start", demo.container("a4"))
        assert demo.address("a4") != old_address
        promptly("new address healed", demo.is_whole)
    finally:
        run("docker", "rm", "--force", squatter)
    assert demo.agent_status("a4")["rows"] >= rows


def test_a_restarted_coordinator(demo):
    topology = demo.curl("/v1/topology")
    run("docker", "kill", demo.container("coordinator"))
    model = f"http://{demo.address('a1')}:7402/v1/model"
    rows = demo.get(model)["rows"]
    wait_until(lambda: demo.get(model)["rows"] > rows + 100)
    run("docker", "start", demo.container("coordinator"))
    promptly("coordinator healed", demo.is_whole)
    assert demo.curl("/v1/topology") == topology
