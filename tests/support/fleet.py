"""Real meshfit processes, driven from Python."""

import fcntl
import itertools
import json
import os
import signal
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("MESHFIT_BIN", ROOT / "build" / "bin"))

T = TypeVar("T")
_serial = itertools.count()
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def meshfit(*words: object, stdin: str | None = None, programs: Path = BIN) -> str:
    """Runs the client, which must succeed, and returns its stdout."""
    command = [str(programs / "meshfit"), *map(str, words)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


def meshfit_json(*words: object) -> Any:
    return json.loads(meshfit(*words, "--json"))


def wait_until(condition: Callable[[], T], timeout: float = 60, interval: float = 0.05) -> T:
    """Returns the first true value of `condition`. A refused connection counts as false."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := condition():
                return value
        except OSError:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(interval)


def http(
    url: str,
    body: bytes | None = None,
    method: str | None = None,
    headers: dict[str, str] | None = None,
) -> tuple[int, bytes]:
    request = urllib.request.Request(url, body, headers or {}, method=method)
    try:
        with _direct.open(request, timeout=60) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def own_host() -> str:
    """A loopback address that no other test uses, so fixed ports never clash."""
    pid = os.getpid()
    return f"127.{1 + pid % 250}.{128 + pid // 250 % 128}.{1 + next(_serial) % 250}"


@contextmanager
def sole_use(name: str) -> Iterator[None]:
    """For fixed addresses: only one test on a machine holds a name at a time."""
    with Path(tempfile.gettempdir(), f"meshfit-{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Fleet:
    """A fleet file, moved to an address of its own, and its daemons.

    `document` is a fleet file's contents. `count` replaces its agents with a0, a1, ...
    """

    def __init__(
        self,
        document: dict[str, Any],
        count: int | None = None,
        path: str = "fleet.json",
        host: str | None = None,
    ) -> None:
        self.host = host or own_host()
        self.path = Path(path).resolve()
        self.document = {"version": 1, **document, "coordinator": {"http": f"{self.host}:7400"}}
        agents = [{"id": f"a{i}"} for i in range(count)] if count else document["agents"]
        self.document["agents"] = [agent | self._addresses(i) for i, agent in enumerate(agents)]
        self.processes: dict[str | None, subprocess.Popen[bytes]] = {}
        self.save()

    def _addresses(self, index: int) -> dict[str, str]:
        keys = ("gossip", "http", "feed")
        return {key: f"{self.host}:{7401 + 3 * index + k}" for k, key in enumerate(keys)}

    @property
    def ids(self) -> list[str]:
        return [agent["id"] for agent in self.document["agents"]]

    def save(self) -> None:
        self.path.write_text(json.dumps(self.document, indent=1))

    def reload(self) -> None:
        """Reads the file again, after a command has changed it."""
        self.document = json.loads(self.path.read_text())

    def address(self, agent: str | None, key: str = "http") -> str:
        """Here and below, None stands for the coordinator."""
        if agent is None:
            return str(self.document["coordinator"][key])
        return str(self.document["agents"][self.ids.index(agent)][key])

    def url(self, agent: str | None, path: str = "") -> str:
        return f"http://{self.address(agent)}{path}"

    def get(self, agent: str | None, path: str) -> Any:
        token_file = self.document.get("security", {}).get("token_file")
        headers = {}
        if token_file:
            token = (self.path.parent / token_file).read_text().split()[0]
            headers["Authorization"] = f"Bearer {token}"
        status, body = http(self.url(agent, path), headers=headers)
        assert status == 200, body
        return json.loads(body)

    def log_path(self, agent: str | None) -> Path:
        index = "coordinator" if agent is None else self.ids.index(agent)
        return self.path.with_suffix(f".{index}.log")

    def start(self, *agents: str | None, programs: Path = BIN) -> "Fleet":
        """Starts those daemons, or all, and waits until they answer."""
        chosen = agents or (*self.ids, None)
        for agent in chosen:
            role = ["coordinator"] if agent is None else ["agent", "--id", agent]
            with self.log_path(agent).open("ab") as log:
                command = [str(programs / "meshfitd"), *role, "-c", str(self.path)]
                self.processes[agent] = subprocess.Popen(command, stderr=log)
        for agent in chosen:
            self._await_health(agent)
        return self

    def _await_health(self, agent: str | None) -> None:
        def healthy() -> bool:
            assert self.processes[agent].poll() is None, self.log_path(agent).read_text()
            return http(self.url(agent, "/healthz"))[0] == 200

        wait_until(healthy)

    def stop(self, *agents: str | None, how: int = signal.SIGTERM) -> None:
        stopping = [self.processes.pop(agent) for agent in agents or list(self.processes)]
        for process in stopping:
            process.send_signal(how)
        for process in stopping:
            process.wait()

    def feed(self, agent: str, *words: object) -> Any:
        return meshfit_json("feed", "-c", self.path, "--agent", agent, *words)

    def wait(self, timeout: float = 60) -> None:
        meshfit("wait", "-c", self.path, "--timeout", timeout)
