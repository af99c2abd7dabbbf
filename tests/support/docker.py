"""Images built without a registry, and Compose projects that clean up after themselves."""

import functools
import json
import os
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import Any

from support.fleet import BIN, ROOT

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


@functools.cache
def source_image() -> str:
    """The image that the Dockerfile compiles from this source tree, which takes minutes."""
    name = "meshfit-test-source"
    run("docker", "build", "--force-rm", f"--build-arg=BASE={base_image()}", "--tag", name, ROOT)
    return name


@functools.cache
def quick_image() -> str:
    """The Dockerfile's last stage, around the programs that this machine has built."""
    name = "meshfit-test"
    with tempfile.TemporaryDirectory() as folder:
        run(
            ROOT / "conf/container/collect.sh", f"{folder}/image", BIN / "meshfit", BIN / "meshfitd"
        )
        run("tar", "-C", folder, "-cf", f"{folder}/files.tar", "image")
        files = run("docker", "import", f"{folder}/files.tar")
    last_stage = "".join((ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[1:])
    earlier = run("docker", "images", "--quiet", name)
    try:
        stages = f"FROM {files} AS build{last_stage}"
        run("docker", "build", "--force-rm", "--tag", name, "-", stdin=stages)
    finally:
        run("docker", "image", "rm", files)
    if earlier and earlier != run("docker", "images", "--quiet", name):
        run("docker", "image", "rm", earlier)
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
