"""A fleet with TLS whose daemons each have a host of a Network."""

import json
import ssl
import subprocess
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from support.fleet import BIN, meshfit, wait_until
from support.network import Host


class Site:
    """`hosts` are those of the agents, and `office` is the coordinator's. Agents in `hidden` get no
    gossip address, and serve HTTP only to their own host."""

    def __init__(
        self, document: dict[str, Any], hosts: list[Host], office: Host, hidden: range = range(0)
    ) -> None:
        self.hosts, self.office = hosts, office
        self.path = Path("fleet.json").resolve()
        agents = [
            {"id": f"a{i}", "http": "127.0.0.1:7502"}
            if i in hidden
            else {"id": f"a{i}", "gossip": f"{host.address}:7501", "http": f"{host.address}:7502"}
            for i, host in enumerate(hosts)
        ]
        coordinator = {"http": f"{office.address}:7500"}
        self.save({"version": 1, **document, "agents": agents, "coordinator": coordinator})
        meshfit("keygen", "-c", self.path)
        secured = json.loads(self.path.read_text())
        secured["security"]["https"] = True
        self.save(secured)
        self.token = Path(secured["security"]["token_file"]).read_text().split()[0]
        self.processes: dict[int | None, subprocess.Popen[bytes]] = {}
        self.connections: dict[int | None, HTTPSConnection] = {}

    def save(self, document: dict[str, Any]) -> None:
        self.document = document
        self.path.write_text(json.dumps(document))

    def host(self, agent: int | None) -> Host:
        """Here and below, None stands for the coordinator."""
        return self.office if agent is None else self.hosts[agent]

    def start(self, *agents: int | None) -> "Site":
        for agent in agents or (*range(len(self.hosts)), None):
            self._start(agent)
        return self

    def _start(self, agent: int | None) -> None:
        role = ["coordinator"] if agent is None else ["agent", "--id", f"a{agent}"]
        command = [str(BIN / "meshfitd"), *role, "-c", str(self.path)]
        with open(f"{role[-1]}.log", "ab") as log:
            process = self.host(agent).call(lambda: subprocess.Popen(command, stderr=log))
        self.processes[agent] = process
        wait_until(lambda: self.call(agent, "/healthz"), interval=0.01)

    def kill(self, *agents: int | None) -> None:
        for agent in agents or list(self.processes):
            process = self.processes.pop(agent)
            process.kill()
            process.wait()

    def call(self, agent: int | None, path: str, rows: str | None = None) -> Any:
        """From the daemon's own host, so that no byte of it crosses a link."""
        try:
            return self.host(agent).call(self._call, agent, path, rows)
        except OSError:  # the connection was idle for too long, or is to an earlier process
            del self.connections[agent]
            return self.host(agent).call(self._call, agent, path, rows)

    def _call(self, agent: int | None, path: str, rows: str | None) -> Any:
        entry = self.document["coordinator"] if agent is None else self.document["agents"][agent]
        if agent not in self.connections:
            trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            trusting.load_verify_locations(Path(self.document["security"]["tls_dir"], "ca.pem"))
            self.connections[agent] = HTTPSConnection(entry["http"], context=trusting, timeout=60)
        connection = self.connections[agent]
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "text/csv"}
        try:
            connection.request("GET" if rows is None else "POST", path, rows, headers)
            answer = connection.getresponse()
        except OSError:
            connection.close()
            raise
        body = answer.read()
        assert answer.status == 200, body
        return body.decode() if path == "/metrics" else json.loads(body)

    def client(self, *words: object) -> str:
        return self.office.call(meshfit, *words, "-c", self.path)
