"""Images built without a registry, and Compose projects that clean up after themselves."""

import functools
import json
import os
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import Any

from support.fleet import ROOT

SUITE = "bookworm"


def run(*words: object, stdin: str | None = None, env: dict[str, str] | None = None) -> str:
    """Runs a command, which must succeed, and returns its stdout."""
    command = [str(word) for word in words]
    done = subprocess.run(
        command,
        input=stdin,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, f"{command}:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout.strip()


def inspect(name: str) -> Any:
    return json.loads(run("docker", "inspect", name))[0]


def _apt_mirror() -> str:
    query = ("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Codename: {SUITE}")
    if not run(*query, "Origin: Debian"):
        run("apt-get", "update", "-qq")
    return run(*query, "Origin: Debian").splitlines()[0]


@functools.cache
def base_image() -> str:
    """A minimal Debian from the mirror that apt uses. It is made once, and kept."""
    name = f"meshfit-test-base:{SUITE}"
    if not run("docker", "images", "--quiet", name):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "root")
            run("debootstrap", "--variant=minbase", SUITE, root, _apt_mirror())
            archive = Path(folder, "root.tar")
            run("tar", "-C", root, "--exclude=*.deb", "-cf", archive, ".")
            run("docker", "import", archive, name)
    return name


def _build(name: str, *options: str) -> str:
    base = f"BASE={base_image()}"
    run("docker", "build", "--force-rm", "--build-arg", base, "--tag", name, *options, ROOT)
    return name


@functools.cache
def packages_image() -> str:
    """The base with all that a build needs. Its tag keeps that layer for the next run."""
    return _build("meshfit-test-packages", "--target", "packages")


@functools.cache
def product_image() -> str:
    """The image of this source tree, or the one that MESHFIT_IMAGE names."""
    if name := os.environ.get("MESHFIT_IMAGE"):
        return name
    packages_image()
    name = _build("meshfit-test")
    run("docker", "image", "prune", "--force", "--filter", "label=meshfit.image")
    return name


class Compose:
    """A project with a name of its own. As a context manager it is up, and afterwards gone."""

    def __init__(self, file: Path | str, env: dict[str, str] | None = None) -> None:
        self.file = file
        self.env = env
        self.name = f"meshfit-test-{uuid.uuid4().hex[:8]}"
        self.network = f"{self.name}_default"

    def __call__(self, *words: object) -> str:
        return run("docker-compose", "-p", self.name, "-f", self.file, *words, env=self.env)

    def __enter__(self) -> "Compose":
        try:
            self("up", "--detach")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        print(self("logs", "--no-color", "--tail", 30))
        self("down", "--volumes", "--remove-orphans", "--timeout", 1)

    def container(self, service: str) -> str:
        labels = (f"project={self.name}", f"service={service}")
        filters = [f"--filter=label=com.docker.compose.{label}" for label in labels]
        return run("docker", "ps", "--all", "--quiet", *filters)

    def address(self, service: str) -> str:
        networks = inspect(self.container(service))["NetworkSettings"]["Networks"]
        return str(networks[self.network]["IPAddress"])

    def is_healthy(self, service: str) -> bool:
        return bool(inspect(self.container(service))["State"]["Health"]["Status"] == "healthy")

    def _nft(self, service: str, script: str) -> None:
        pid = inspect(self.container(service))["State"]["Pid"]
        assert pid, f"{service} is not running"
        run("nsenter", "--target", pid, "--net", "nft", "--file", "-", stdin=script)

    def cut(self, service: str, *others: str) -> None:
        """Silently drops all packets between them, inside the service's own network namespace."""
        peers = ", ".join(self.address(other) for other in others)
        rules = [
            f"chain {hook} {{ type filter hook {hook} priority 0; ip {end} {{ {peers} }} drop; }}"
            for hook, end in (("input", "saddr"), ("postrouting", "daddr"))
        ]
        self._nft(service, "table ip cut {\n" + "\n".join(rules) + "\n}\n")

    def mend(self, service: str) -> None:
        self._nft(service, "delete table ip cut\n")
