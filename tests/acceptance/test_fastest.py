"""The fastest weights against known optima, and their cost for 200 agents."""

import json
import math
import random
import resource

import pytest

from support.fleet import meshfit

EIGHT = "1-2 2-3 3-4 1-5 2-8 2-4 5-6 5-7 3-7 4-8 6-7 7-8 2-7"


def edges(pairs):
    return {"edges": [[f"a{i}", f"a{j}"] for i, j in pairs]}


def random_graph(share):
    draw = random.Random(1)
    return edges((i, j) for i in range(200) for j in range(i) if draw.random() < share)


CASES = {
    "ring of 6": ({"graph": "ring"}, 6, 0.6),
    "8 agents": (edges((int(e[0]) - 1, int(e[2]) - 1) for e in EIGHT.split()), 8, 0.680961),
    "path of 200": ({"graph": "path"}, 200, math.cos(math.pi / 200)),
    "star of 200": ({"graph": "star"}, 200, 198 / 199),
    "bipartite": (edges((i, 100 + j) for i in range(100) for j in range(100)), 200, 1 / 3),
    "expander of 200": ({"graph": "expander"}, 200, None),
    "sparse random": (random_graph(0.058), 200, None),
    "dense random": (random_graph(0.5), 200, None),
}


def check(topology, agents):
    words = ("topology", "check", "-", "--agents", agents, "--json")
    return json.loads(meshfit(*words, stdin=json.dumps(topology)))


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@pytest.mark.parametrize("name", CASES)
def test_fastest(name):
    topology, agents, optimum = CASES[name]
    before = cpu_seconds()
    found = check(topology | {"weights": "fastest"}, agents)
    seconds = cpu_seconds() - before
    rate = 1 - found["spectral_gap"]
    print(f"\n{name}, {found['links']} links: {rate:.6f}, known {optimum}, {seconds:.2f} s")
    assert found["spectral_gap"] > check(topology, agents)["spectral_gap"]
    assert optimum is None or rate == pytest.approx(optimum, abs=1e-3)
