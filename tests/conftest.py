"""Fixtures for the Python suites: interop, containers and acceptance."""

import os
from pathlib import Path

import pytest

from support.fleet import Fleet


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data():
    """The folder of public data sets that docs/testing.md describes."""
    folder = Path(os.environ.get("MESHFIT_DATA", ""))
    assert (folder / "beijing").is_dir(), "run `make acceptance DATA=FOLDER`"
    return folder


@pytest.fixture
def fleets():
    """Makes Fleet objects, and stops their daemons after the test."""
    made = []

    def make(*args, **kwargs):
        made.append(Fleet(*args, **kwargs))
        return made[-1]

    yield make
    for fleet in made:
        fleet.stop()
