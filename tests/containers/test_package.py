"""The Debian package, on a machine that has never seen the source."""

import json
import shutil
import subprocess
import uuid

import pytest

from support.docker import run
from support.fleet import ROOT, meshfit, wait_until
from support.package import built_package, lintian_errors

INSTALL = (
    "apt-get update -qq && apt-get install -y -qq --no-install-recommends systemd /given/*.deb"
)
# systemd wants to write to the container's own tree of control groups.
BOOT = "mount -o remount,rw /sys/fs/cgroup && exec /lib/systemd/systemd"
UNITS = ["meshfit-coordinator", "meshfit-agent@a0", "meshfit-agent@a1"]
FLEET = "-c /etc/meshfit/fleet.json"


@pytest.fixture(scope="module")
def package():
    run("make", "-C", ROOT, "deb")
    return built_package(run("dpkg", "--print-architecture"))


@pytest.fixture(scope="module")
def installed_image(base_image, package, tmp_path_factory):
    given = tmp_path_factory.mktemp("given")
    given.chmod(0o755)
    shutil.copy(package, given)
    (given / "rows.csv").write_text(meshfit("simulate", "--rows", 3000))
    name = f"meshfit-test-{uuid.uuid4().hex[:8]}"
    try:
        run("docker", "create", "--name", name, base_image, "sh", "-ec", INSTALL)
        run("docker", "cp", given, f"{name}:/given")
        run("docker", "start", "--attach", name)
        run("docker", "commit", name, name)
    finally:
        run("docker", "rm", "--force", name)
    yield name
    run("docker", "image", "rm", name)


@pytest.fixture
def machine(installed_image):
    """Runs shell commands on a booted machine that has the package, and only loopback."""
    name = run(
        *("docker", "run", "--detach", "--network=none", "--env=container=docker"),
        *("--cap-add=SYS_ADMIN", "--cgroupns=private", "--security-opt=apparmor=unconfined"),
        *("--tmpfs=/run", "--tmpfs=/run/lock", installed_image, "sh", "-c", BOOT),
    )
    state = ["docker", "exec", name, "systemctl", "is-active", "--quiet", "multi-user.target"]
    try:
        wait_until(lambda: subprocess.run(state, capture_output=True, check=False).returncode == 0)
        yield lambda script: run("docker", "exec", name, "sh", "-ec", script)
        print(run("docker", "exec", name, "journalctl", "--unit=meshfit-*", "--lines=40"))
    finally:
        run("docker", "rm", "--force", name)


def test_lintian_finds_no_error(package):
    assert lintian_errors(package) == []


def test_the_installed_package_runs_a_fleet(installed_image):
    job = "meshfit run /given/rows.csv --target y --agents 3 --count 64 --json"
    start = ("docker", "run", "--rm", "--network=none", "--user=meshfit", installed_image)
    result = json.loads(run(*start, *job.split()))
    assert result["converged"]
    assert result["rmse"]["worst_agent"] < result["rmse"]["mean_only"] / 2


def test_the_units_run_a_fleet_through_a_kill_an_upgrade_and_a_removal(machine):
    def converged_rows():
        machine(f"meshfit wait {FLEET} --timeout 60")
        return json.loads(machine(f"meshfit status {FLEET} --json"))["rows"]

    def pids():
        return [machine(f"systemctl show --value --property=MainPID {unit}") for unit in UNITS]

    machine(f"""
        meshfit init /given/rows.csv --target y --agents 2 --count 32 -o /etc/meshfit/fleet.json
        meshfit keygen {FLEET}
        chown -R root:meshfit /etc/meshfit && chmod -R g+rX,o-rwx /etc/meshfit
        systemctl enable --now {" ".join(UNITS)}
        meshfit feed {FLEET} --agent a0 /given/rows.csv
    """)
    assert converged_rows() == 3000
    first = pids()
    for pid in first:
        assert machine(f"stat -c %U /proc/{pid}") == "meshfit"
        assert machine(f"grep ^Seccomp: /proc/{pid}/status").split()[1] == "2"
        assert machine(f"findmnt --task {pid} -no OPTIONS / | tail -1").startswith("ro")

    machine("meshfit simulate --rows 3000 --seed 7 > /tmp/more.csv")
    machine(f"kill -KILL {first[1]}; meshfit feed {FLEET} --agent a0 --retry 60 /tmp/more.csv")
    assert converged_rows() == 6000

    before = pids()
    machine("dpkg --install /given/*.deb")
    assert converged_rows() == 6000
    assert not set(before) & set(pids())

    machine("dpkg --remove meshfit")
    assert pids() == ["0"] * len(UNITS)
    machine("test -s /var/lib/meshfit/agent-a0/manifest")
