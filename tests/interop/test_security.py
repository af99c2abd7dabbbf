"""Who can do what in a fleet whose hosts hold only their own files, and on a shared machine."""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from support.broker import Broker
from support.fleet import BIN, http, meshfit, meshfit_json, wait_until
from support.network import Network

MODEL = {"inputs": [{"name": "x"}], "targets": [{"name": "y"}], "features": {"kind": "linear"}}
DOCUMENT = {"model": MODEL, "learning": {"method": "exact"}, "dashboard": {"recent_rows": 5}}
ROWS = "x,y\n" + "".join(f"{i},{2 * i}\n" for i in range(20))
ROUTES = {
    "status": ("GET", "/v1/status", None),
    "metrics": ("GET", "/metrics", None),
    "model": ("GET", "/v1/model", None),
    "predict": ("POST", "/v1/predict", b"x\n1\n"),
    "recent": ("GET", "/v1/recent", None),
    "withheld": ("GET", "/v1/withheld", None),
    "rows": ("POST", "/v1/rows", b""),
    "topology": ("PUT", "/v1/topology", b"?"),
    "forget": ("POST", "/v1/forget", b"?"),
}
WATCHING = {"status", "metrics"}
READING = WATCHING | {"model", "predict", "recent"}
STRANGER = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs another user or network")


def secret(name):
    return Path("fleet.secrets", name).read_text().strip()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def opened(fleet, agent, token):
    return {
        name
        for name, (method, path, body) in ROUTES.items()
        if http(fleet.url(agent, path), body, method, bearer(token))[0] not in (401, 403)
    }


def hand_out(agent, secrets="fleet.secrets"):
    """A folder with all that this daemon's host is given. Returns the fleet file in it."""
    name = "coordinator" if agent is None else f"agent-{agent}"
    Path(name).mkdir()
    shutil.copy(f"{secrets}/hosts/{name}.credentials", name)
    return Path(shutil.copy("fleet.json", name)).resolve()


def own_tokens(agent):
    return json.loads(Path(f"agent-{agent}/agent-{agent}.credentials").read_text())


def start_from(fleet, agent, path):
    owners, fleet.path = fleet.path, path
    fleet.start(agent)
    fleet.path = owners


@pytest.fixture
def fleet(fleets):
    made = fleets(DOCUMENT, 3)
    meshfit("keygen", "-c", made.path)
    made.reload()
    for agent in (*made.ids, None):
        start_from(made, agent, hand_out(agent))
    Path("rows.csv").write_text(ROWS)
    return made


def test_each_token_opens_only_what_it_is_for(fleet):
    assert opened(fleet, "a0", secret("token")) == set(ROUTES)
    assert opened(fleet, "a0", secret("read-token")) == READING
    assert opened(fleet, "a0", secret("monitor-token")) == WATCHING
    assert opened(fleet, "a0", own_tokens("a0")["token"]) == READING | {"rows", "withheld"}
    assert opened(fleet, "a0", own_tokens("a0")["read_token"]) == READING

    held = "".join(path.read_text() for path in Path().glob("*/*.credentials"))
    for name in ("token", "read-token", "feed-token", "monitor-token", "tls/ca.key"):
        assert max(secret(name).split(), key=len) not in held
    for path in ("agent-a1/agent-a1.credentials", "coordinator/coordinator.credentials"):
        other = json.loads(Path(path).read_text())
        words = [other["token"], other["read_token"], other["feed_token"]]
        for word in words + [known["sha256"] for known in other["accepts"]]:
            assert opened(fleet, "a0", word) == set()

    meshfit("feed", "-c", "agent-a1/fleet.json", "--agent", "a1", "rows.csv")
    fleet.wait()
    assert fleet.get("a0", "/v1/model")["rows"] == 20
    recent = fleet.url(None, "/v1/recent?agent=a1")
    assert len(json.loads(http(recent, headers=bearer(secret("read-token")))[1])["rows"]) == 5
    for token in (secret("monitor-token"), other["token"], other["read_token"]):
        assert http(fleet.url(None, "/v1/status"), headers=bearer(token))[0] == 200
        assert http(recent, headers=bearer(token))[0] == 403


def test_what_a_host_is_sent_opens_no_other(fleet):
    """In a0's place stands a server that notes the tokens of the client and the coordinator."""
    name = subprocess.check_output(["curl", "-sI", "--noproxy", "*", fleet.url("a0", "/healthz")])
    name = name.decode().split("Meshfit-Name: ")[1].split()[0]
    sent = {}

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            if token := self.headers.get("Authorization"):
                sent[token.split()[1]] = self.path.split("?")[0]
            self.send_response(200 if self.path == "/healthz" else 409)
            self.send_header("Meshfit-Name", name)
            self.end_headers()

    fleet.stop("a0")
    with HTTPServer((fleet.host, 7402), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        by_url = ["--url", fleet.url("a0"), "--token-file", "fleet.secrets/read-token"]
        for words in (["-c", fleet.path, "--agent", "a0"], by_url):
            subprocess.run([BIN / "meshfit", "withheld", *words], capture_output=True, check=False)
        try:
            wait_until(lambda: fleet.get(None, "/v1/status") and len(sent) == 3)
        finally:
            server.shutdown()
    start_from(fleet, "a0", Path("agent-a0/fleet.json").resolve())
    for token, path in sent.items():
        assert opened(fleet, "a1", token) == set()
        if path == "/v1/status":
            assert opened(fleet, "a0", token) == WATCHING | {"topology"}
        else:
            assert opened(fleet, "a0", token) >= READING


def test_retiring_shuts_an_agent_out_and_is_logged(fleet):
    meshfit("agent", "retire", "a2", "-c", fleet.path)
    meshfit("apply", "-c", fleet.path)
    meshfit("apply", "-c", shutil.copy(fleet.path, "coordinator"))
    fleet.wait()
    log = Path("coordinator/fleet.coordinator.log").read_text()
    assert "PUT /v1/topology by the owner's token, from 127.0.0.1, as " in log
    assert f"@{socket.gethostname()}" in log

    def refusals():
        return Path("agent-a0/fleet.0.log").read_text()

    # Its host starts afresh, with a file in which it is still a member, and then as another one.
    fleet.stop("a2", "a1")
    shutil.rmtree("agent-a2/fleet.state")
    start_from(fleet, "a2", path := Path("agent-a2/fleet.json").resolve())
    meshfit("feed", "-c", path, "--agent", "a2", "rows.csv")
    wait_until(lambda: "no member" in refusals())
    fleet.stop("a2")
    Path("agent-a2/agent-a1.credentials").write_text(json.dumps(own_tokens("a2") | {"agent": "a1"}))
    start_from(fleet, "a1", path)
    meshfit("feed", "-c", path, "--agent", "a1", "rows.csv")
    wait_until(lambda: "its certificate is not" in refusals())
    assert fleet.get("a0", "/v1/model")["rows"] == 0


def test_a_host_cannot_make_the_others_share_more(fleets):
    fleet = fleets(DOCUMENT | {"learning": {"method": "admm"}}, 2)
    meshfit("keygen", "-c", fleet.path)
    fleet.reload()
    start_from(fleet, "a0", hand_out("a0"))
    start_from(fleet, "a1", theirs := hand_out("a1"))
    fleet.stop("a1")
    theirs.write_text(theirs.read_text().replace("admm", "exact"))
    command = [BIN / "meshfitd", "agent", "-c", theirs, "--id", "a1", "--rebuild"]
    fleet.processes["a1"] = subprocess.Popen(command)
    wait_until(lambda: "shares more of its rows" in Path("agent-a0/fleet.0.log").read_text())
    assert fleet.get("a0", "/v1/status")["method"] == "admm"

    request = json.dumps({"fleet": json.loads(theirs.read_text())}).encode()
    assert http(fleet.url("a0", "/v1/rebuild"), request, headers=bearer(secret("token")))[0] == 200
    wait_until(lambda: fleet.get("a0", "/v1/status")["method"] == "exact")


@as_root
def test_init_and_keygen_put_every_port_under_tls():
    network, processes = Network(), []
    try:
        north, south = network.add(), network.add()
        broker = north.call(Broker, north.address)
        processes.append(broker.process)
        Path("rows.csv").write_text(ROWS + "".join(f"{i / 7},{i % 5}\n" for i in range(99)))
        hosts = f"{north.address},{south.address}"
        flags = f"--hosts {hosts} --mqtt {broker.address} --topic site/{{id}}/# --features linear"
        meshfit("init", "rows.csv", "--target", "y", "-o", "fleet.json", *flags.split())
        meshfit("keygen", "-c", "fleet.json")
        for host, agent in ((north, "a0"), (north, None), (south, "a1")):
            role = ["agent", "--id", agent] if agent else ["coordinator"]
            command = [BIN / "meshfitd", *role, "-c", hand_out(agent, "secrets")]
            processes.append(host.call(subprocess.Popen, command))
        north.call(meshfit, "ping", "-c", "fleet.json", "--agent", "a1", "--wait", 60)
        north.call(use_from_afar, south.address)
        north.call(broker.collect, "meshfit/a1")
        wait_until(lambda: broker.log().count("Sending SUBACK to meshfit") == 2)
        north.call(broker.publish, [("site/a1/pump", '{"x": 1, "y": 2}')])
        assert json.loads(north.call(broker.read, "meshfit/a1", 1)[0])["agent"] == "a1"
        wait_until(lambda: "Sending PUBLISH to meshfit-a1" in broker.log())
        assert "Sending PUBLISH to meshfit-a0" not in broker.log()
    finally:
        for process in processes:
            process.terminate()
            process.wait()
        network.close()


@pytest.mark.parametrize(
    ("agents", "topic", "expected"),
    [
        (2, "data0/a0/{id}/#", "data0/a0/barn/#"),
        (1, "data0/{id}", "data0/barn"),
        (2, "$share/all/plant/#", "$share/all/plant/#"),
        (1, "plant/#", None),
    ],
)
def test_a_new_agent_is_subscribed_to_topics_of_its_own(agents, topic, expected):
    flags = f"--target y --agents {agents} --mqtt localhost:1 --topic {topic}"
    meshfit("init", "-o", "fleet.json", *flags.split())
    meshfit("agent", "add", "barn", "--host", "127.0.0.1", "-c", "fleet.json")
    first, *_, added = json.loads(Path("fleet.json").read_text())["agents"]
    own = {"topics": [expected], "publish": "meshfit/barn"}
    assert added.get("mqtt") == (expected and first["mqtt"] | own)


def use_from_afar(host):
    def converse(connection, text):
        with connection:
            connection.sendall(text.encode())
            if isinstance(connection, ssl.SSLSocket):
                socket.socket.shutdown(connection, socket.SHUT_WR)
            return connection.makefile().read()

    trusting = ssl.create_default_context(cafile="secrets/tls/ca.pem")
    many = ROWS + ROWS[4:] * 3000
    feed = trusting.wrap_socket(socket.create_connection((host, 7403)), server_hostname=host)
    answer = converse(feed, f"{own_tokens('a1')['feed_token']}\n{many}")
    assert json.loads(answer)["accepted"] == 60020
    assert "speaks TLS" in converse(socket.create_connection((host, 7403)), "a token\n")
    with pytest.raises(OSError):
        http(f"http://{host}:7402/healthz")
    by_url = ["--url", f"https://{host}:7402", "--ca-file", "secrets/tls/ca.pem"]
    fed = meshfit_json("feed", *by_url, "--token-file", "secrets/token", "rows.csv")
    assert fed["accepted"] == 119
    wait_until(lambda: meshfit_json("status", "-c", "fleet.json")["rows"] == 60139)


@as_root
def test_loopback_belongs_to_the_fleets_user(fleets):
    fleet = fleets(DOCUMENT, 1).start()

    def run(user, script):
        command = [*user, "bash", "-c", script]
        return subprocess.run(command, input=ROWS, capture_output=True, text=True, cwd="/").stdout

    def status(user, agent, method, path):
        curl = "curl -so /dev/null -w '%{http_code}' --noproxy '*'"
        return int(run(user, f"{curl} -X {method} '{fleet.url(agent, path)}'"))

    for name, (method, path, _) in ROUTES.items():
        assert (status(STRANGER, "a0", method, path) != 403) == (name in WATCHING), name
        assert status([], "a0", method, path) != 403
    assert status(STRANGER, None, "GET", "/v1/recent?agent=a0") == 403
    assert status(STRANGER, None, "PUT", "/v1/topology") == 403
    assert status([], None, "GET", "/v1/recent?agent=a0") == 200

    # The second sender is gone before the agent can ask who it was.
    assert "forbidden" in run(STRANGER, f"nc -N {fleet.host} 7403")
    fleet.processes["a0"].send_signal(signal.SIGSTOP)
    run(STRANGER, f"cat > /dev/tcp/{fleet.host}/7403")
    fleet.processes["a0"].send_signal(signal.SIGCONT)
    assert json.loads(run([], f"nc -N {fleet.host} 7403"))["accepted"] == 20
    assert fleet.get("a0", "/v1/status")["rows"] == 20

    os.chown(fleet.path, 54321, 54321)
    fleet.stop("a0")
    fleet.start("a0")
    assert status(STRANGER, "a0", "GET", "/v1/model") == 200


@as_root
def test_agents_of_two_users_do_not_gossip(fleets):
    fleet = fleets(DOCUMENT, 2).start("a0")
    Path("theirs").mkdir()
    shutil.copy(BIN / "meshfitd", "theirs")
    shutil.copy(fleet.path, "theirs")
    for path in ("theirs", "theirs/fleet.json"):
        os.chown(path, 54321, 54321)
    command = [*STRANGER, "./meshfitd", "agent", "--id", "a1", "-c", "fleet.json"]
    fleet.processes["a1"] = subprocess.Popen(command, cwd="theirs")

    def reason(agent):
        return fleet.get(agent, "/v1/status")["peers"][0].get("reason") or ""

    wait_until(lambda: "another user's" in reason("a0") and "their users" in reason("a1"))


@pytest.mark.parametrize("security", [{}, {"token_file": "token", "tls_dir": "."}])
def test_git_stages_no_secret_and_no_state(fleets, security):
    fleet = fleets(DOCUMENT | {"security": security}, 1)
    Path(".gitignore").write_text("*.log")
    meshfit("keygen", "-c", fleet.path)
    meshfit("keygen", "-c", fleet.path, "--rotate", "begin")
    fleet.start()
    staged = subprocess.check_output("git init -q && git add . && git ls-files", shell=True)
    staged = {name for name in staged.decode().split() if not name.endswith(".pem")}
    assert staged == {".gitignore", "fleet.json"}


def test_a_scraper_is_shown_no_cell_of_a_rejected_row(fleets):
    fleet = fleets(DOCUMENT, 1)
    meshfit("keygen", "-c", fleet.path)
    fleet.reload()
    fleet.start("a0")
    rows = b"x,y\n" + b"51.2345 rpm?,1\n" * 200
    assert http(fleet.url("a0", "/v1/rows"), rows, headers=bearer(secret("token")))[0] == 400
    for token, is_shown in (("token", True), ("monitor-token", False)):
        status, body = http(fleet.url("a0", "/v1/status"), headers=bearer(secret(token)))
        assert status == 200
        assert (b"51.2345" in body) == is_shown
