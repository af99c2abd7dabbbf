"""The manual's commands run, and its links lead somewhere."""

import fcntl
import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from support.fleet import BIN, ROOT, meshfit

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = re.findall(r"^  (\w[\w-]*(?: \w[\w-]*)?)(?:  |$)", meshfit("--help"), re.M)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.name)
def test_shell_blocks_run(page):
    Path("conf").symlink_to(ROOT / "conf")
    script = "\n".join(blocks(page, "sh"))
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "no_proxy": "*"}
    # The examples use the default ports, so only one page may run at a time on a machine.
    with (
        open(Path(tempfile.gettempdir(), "meshfit-docs.lock"), "w") as lock,
        open("log", "w") as log,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        shell = subprocess.Popen(
            ["bash", "-exc", script],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            shell.wait(120)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, Path("log").read_text()[-3000:]


def unknown_options(line):
    """For a line that cannot run here: the options that its command does not have."""
    words = re.split(r" [|#&>]", line.split("meshfit ", 1)[1])[0]
    names = [name for name in COMMANDS if f"{words} ".startswith(f"{name} ")]
    assert names or words.startswith("-"), f"no such command: {line}"
    known = re.findall(r"(?<!\S)--?[a-z][\w-]*", meshfit(*"".join(names).split(), "--help"))
    return set(re.findall(r"(?<!\S)--?[a-z][\w-]*", words)) - {*known, "--version", "--help"}


def test_other_examples_use_real_commands_and_options():
    texts = [block for page in PAGES for block in blocks(page, "text")]
    texts += [meshfit(*name.split(), "--help").split("\nExample:\n")[1] for name in COMMANDS]
    lines = re.findall(r"^[ $]*(meshfit [a-z-][^:\n]*(?::\S.*)?)$", "\n".join(texts), re.M)
    assert len(lines) > len(COMMANDS) > 20
    assert {line: wrong for line in lines if (wrong := unknown_options(line))} == {}


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, link)
    unlisted = [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()]
    assert unlisted == []
