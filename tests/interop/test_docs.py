"""The manual's commands run, and its links lead somewhere."""

import re

import pytest

from support.fleet import ROOT, meshfit
from support.manual import blocks, run_examples

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = re.findall(r"^  (\w[\w-]*(?: \w[\w-]*)?)(?:  |$)", meshfit("--help"), re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.name)
def test_shell_blocks_run(page):
    run_examples("\n".join(blocks(page, "sh")), ROOT / "conf")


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
