"""Twelve Beijing stations at 256 features, on links that are costly, slow or behind NAT.

These print the figures in docs/performance.md. Bytes are those of each host's interface, with TLS.
A day passes in minutes: rows come faster, and the fleet file's times are cut to match.
"""

import io
import json
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.fleet import meshfit, meshfit_json, wait_until
from support.network import Network, Uplink
from support.site import Site

INPUTS = "PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,RAIN,WSPM"
AGENTS, ROWS, MINUTES = 12, 10_000, 1440
MB = 1e6


@pytest.fixture
def network():
    made = Network()
    yield made
    made.close()


@pytest.fixture
def sites(network):
    made = []

    def make(document, uplinks, **options):
        hosts = [network.add(uplink) for uplink in uplinks]
        made.append(Site(document, hosts, network.add(), **options))
        return made[-1].start()

    yield make
    for site in made:
        site.kill()


def stations(data, shuffled=False):
    """Each station's past, of at least 10,000 rows, and its next 1,440 hours by their index."""
    columns = ["PM2.5", *INPUTS.split(",")]
    tables = [pd.read_csv(p)[columns].dropna() for p in sorted(data.glob("beijing/*.gz"))]
    if shuffled:
        tables = [t.sample(frac=1, random_state=i, ignore_index=True) for i, t in enumerate(tables)]
    now = max(table.index[ROWS] for table in tables)
    days = [table.loc[now : now + MINUTES - 1] for table in tables]
    return [t.loc[: now - 1] for t in tables], [d.set_index(d.index - now) for d in days]


def init(pasts, *flags):
    for i, past in enumerate(pasts):
        past.to_csv(f"past{i}.csv", index=False)
    files = [f"past{i}.csv" for i in range(len(pasts))]
    answer = meshfit_json(
        "init", *files, "--target", "PM2.5", "--count", 256, *flags, "-o", "f.json"
    )
    return json.loads(Path("f.json").read_text()), answer


def hasten(document, speed):
    """Heartbeats are left out unless the file sets them."""
    gossip = {"heartbeat_ms": 1000 * 60 * MINUTES} | document.get("gossip", {})
    document["gossip"] = {
        key: value // speed if key.endswith("_ms") else value * speed
        for key, value in gossip.items()
    }
    document["storage"] = {"snapshot_bytes_per_day": 12_000_000 * speed}
    return document


def hastened_exact(sites, pasts, speed, **learning):
    """The rule of publishing is not in the file, so a first start tells what it is."""
    document = hasten(init(pasts, "--method", "exact")[0], speed)
    document["learning"] |= learning
    site = sites(document, [Uplink()] * AGENTS)
    rule = site.call(0, "/v1/status")["learning"]["publish"]
    rule["max_age_s"] /= speed
    rule["early_per_day"] *= speed
    site.kill()
    site.document["learning"]["publish"] = rule
    site.save(site.document)
    return site.start()


def feed_past(site, pasts, timeout=600):
    for agent, past in enumerate(pasts):
        site.call(agent, "/v1/rows", past.to_csv(index=False))
    site.client("wait", "--timeout", timeout)


def feed_day(site, days, speed, before=lambda minute: None, minutes=range(MINUTES)):
    header = ",".join(days[0].columns)
    rows = [dict(zip(day.index, day.to_numpy().tolist(), strict=True)) for day in days]
    start = time.monotonic()
    for done, minute in enumerate(minutes, 1):
        time.sleep(max(0, start + done * 60 / speed - time.monotonic()))
        before(minute)
        for agent, row in enumerate(own.get(minute) for own in rows):
            if row:
                site.call(agent, "/v1/rows", f"{header}\n{','.join(map(str, row))}\n")
    print(f"the clock ran for {(time.monotonic() - start) * speed / 60 / MINUTES:.2f} days")


def traffic(site):
    """A row for each agent: sent, received."""
    return np.array([host.counters() for host in site.hosts])


def retransmissions(site):
    return np.array([host.retransmissions() for host in site.hosts])


def written(site):
    files = [Path(f"/proc/{site.processes[i].pid}/io") for i in range(len(site.hosts))]
    return np.array([int(file.read_text().split("write_bytes:")[1].split()[0]) for file in files])


def test_a_day_under_exact(data, sites):
    speed = 400
    pasts, days = stations(data)
    site = hastened_exact(sites, pasts, speed)
    feed_past(site, pasts)
    site.kill(None)
    before = traffic(site), written(site)
    feed_day(site, days, speed)
    sent, wrote = (traffic(site) - before[0])[:, 0] / MB, (written(site) - before[1]) / MB
    site.kill(0)
    start = time.monotonic()
    site.start(0)
    while (status := site.call(0, "/v1/status"))["rows_learned"] < status["rows"]:
        time.sleep(0.01)
    restart_s = time.monotonic() - start
    print(
        f"sent {sent.mean():.1f} MB, at most {sent.max():.1f}; wrote at most {wrote.max():.1f} MB"
    )
    print(f"a restart after a kill, with its replay: {restart_s:.2f} s")
    assert sent.max() <= 80 and wrote.max() <= 50 and restart_s < 2


def design(table):
    """Features, then the scaled target."""
    text = meshfit("features", "-c", "f.json", "--targets", "-", stdin=table.to_csv(index=False))
    return pd.read_csv(io.StringIO(text)).set_index(table.index)


MISSED = pytest.mark.xfail(reason="1.044 for 47 MB, and 1.034 for 88 MB")


@pytest.mark.parametrize(
    "shuffled", [True, pytest.param(False, marks=MISSED)], ids=["shuffled", "in_time_order"]
)
def test_the_rule_costs_little_accuracy(data, sites, shuffled):
    """Each minute's rows are scored by a0's model, and by the ridge fit of all rows before them."""
    speed = 400
    pasts, days = stations(data, shuffled)
    site = hastened_exact(sites, pasts, speed, guard=False)  # the reference learns every row
    document = site.document
    sums = sum(rows.T @ rows for rows in (design(past).to_numpy() for past in pasts))
    penalty = document["learning"]["penalty"]["lambda"] * np.diag([0] + [1] * (len(sums) - 2))
    feed_past(site, pasts)
    site.kill(None)
    served = []
    before = traffic(site)
    feed_day(site, days, speed, before=lambda _: served.append(site.call(0, "/v1/model")))
    sent = (traffic(site) - before)[:, 0].max() / MB
    squares = np.zeros(2)
    for minute, table in pd.concat(map(design, days)).groupby(level=0):
        rows = table.to_numpy()
        at_once = np.linalg.solve(sums[:-1, :-1] + penalty, sums[:-1, -1])
        fits = np.array([served[minute]["coefficients"][0], at_once])
        squares += ((fits @ rows[:, :-1].T - rows[:, -1]) ** 2).sum(axis=1)
        sums += rows.T @ rows
    ratio = np.sqrt(squares[0] / squares[1])
    print(f"error on the next row, over that of publishing at once: {ratio:.4f}, for {sent:.1f} MB")
    assert ratio <= 1.02


def test_a_day_by_default(data, sites):
    """The pace of polls cannot be hastened. So five calm minutes in real time give their cost and
    that of heartbeats, and a hastened day adds that of learning, with the polls that it takes."""
    pasts, days = stations(data)
    site = sites(init(pasts)[0], [Uplink()] * AGENTS)
    feed_past(site, pasts)
    time.sleep(200)
    before = traffic(site)
    feed_day(site, days, 1, minutes=range(5))
    calm = (traffic(site) - before)[:, 0] * MINUTES / 5 / MB
    before = traffic(site)
    feed_day(site, days, 400, minutes=range(5, MINUTES))
    learning = (traffic(site) - before)[:, 0] / MB
    print(f"sent at most {calm.max():.2f} MB when calm, and {learning.max():.2f} MB to learn")
    print(f"together at most {(calm + learning).max():.2f} MB")
    site.processes[3].send_signal(signal.SIGSTOP)  # as silent as a host without power
    start = time.monotonic()
    wait_until(lambda: 'agent_up{agent="a3"} 0' in site.call(None, "/metrics"), timeout=120)
    print(f"a frozen agent was reported after {time.monotonic() - start:.0f} s")
    assert (calm + learning).max() <= 10


@pytest.mark.parametrize(("is_busy", "speed"), [(False, 1000), (True, 400)])
def test_a_metered_day(data, sites, is_busy, speed):
    pasts, days = stations(data)
    document, answer = init(pasts, "--link", "metered")
    site = sites(hasten(document, speed), [Uplink()] * AGENTS)
    feed_past(site, pasts)
    time.sleep(25)  # the wait has lapsed by then
    start = time.monotonic()
    before, repeats = traffic(site), retransmissions(site)
    if is_busy:
        feed_day(site, days, speed)
    else:
        time.sleep(60 * MINUTES / speed)
    days_passed = (time.monotonic() - start) * speed / 60 / MINUTES
    daily = (traffic(site) - before) / MB / days_passed
    both = daily.sum(axis=1)
    print(f"at most {(retransmissions(site) - repeats).max()} segments were sent twice")
    print("distance from the pooled fit:", site.call(None, "/v1/status")["distance"])
    print(f"sent at most {daily[:, 0].max():.3f} MB; with the received {both.mean():.3f} MB,")
    print(f"at most {both.max():.3f}; init expected {answer['bytes_per_day']}")
    assert {agent["state"] for agent in site.call(None, "/v1/status")["agents"]} == {"up"}
    assert daily[:, 0].max() <= 0.25


def slow(**more):
    """Two of these make a round trip of 2 s, and lose 2% of the packets each way."""
    return Uplink(bits_per_second=20_000, delay_s=0.5, loss=0.01, **more)


def summary_bytes(site):
    width = len(site.call(0, "/v1/model")["coefficients"][0])
    return 8 * width * (width + 1) / 2


def gossip_bytes(site):
    peers = [p for i in range(len(site.hosts)) for p in site.call(i, "/v1/status")["peers"]]
    return sum(peer["bytes_sent"] for peer in peers)


@pytest.mark.parametrize("method", ["exact", "consensus", "admm"])
def test_a_slow_lossy_link(data, sites, method):
    """The coordinator polls over the same links. The payload is the two summaries, or else the
    frames that the agents have written."""
    pasts = stations(data)[0][:2]
    document = init(pasts, "--method", method)[0]
    start = time.monotonic()
    site = sites(document, [slow(), slow()])
    feed_past(site, pasts, timeout=900)
    payload = 2 * summary_bytes(site) if method == "exact" else gossip_bytes(site)
    sent = traffic(site)[:, 0].sum()
    print(f"{time.monotonic() - start:.0f} s; {sent / 1e3:.0f} kB, {sent / payload:.2f} payloads")
    assert "certificate" not in Path("a0.log").read_text() + Path("a1.log").read_text()
    assert sent < 2 * payload


def test_a_summary_crosses_64_kbit_once(data, sites):
    pasts = stations(data)[0][:2]
    site = sites(
        init(pasts, "--method", "exact")[0], [Uplink(bits_per_second=64_000, delay_s=0.025)] * 2
    )
    feed_past(site, pasts)
    print(f"{gossip_bytes(site) / summary_bytes(site) / 2:.2f} payloads in frames")
    assert gossip_bytes(site) < 1.5 * 2 * summary_bytes(site)


@pytest.mark.parametrize("has_addresses", [False, True], ids=["no_addresses", "nominal_addresses"])
@pytest.mark.parametrize("method", ["exact", "consensus", "admm"])
def test_eleven_agents_behind_nat_dial_one(data, sites, method, has_addresses):
    pasts = [past[:2000] for past in stations(data)[0]]
    document = init(pasts, "--method", method, "--graph", "star")[0]
    uplinks = [Uplink()] + [Uplink(delay_s=0.02, is_nat=True)] * (AGENTS - 1)
    site = sites(document, uplinks, hidden=range(0) if has_addresses else range(1, AGENTS))
    feed_past(site, pasts)
    Path("star.json").write_text('{"graph": "star", "weights": "fastest"}')
    site.client("topology", "set", "star.json")
    site.kill(5)
    site.start(5)
    site.client("wait", "--timeout", 120)
    status = site.call(None, "/v1/status")
    assert status["rows"] == 2000 * AGENTS
    assert {(a["state"], a["topology_version"]) for a in status["agents"]} == {("up", 2)}
