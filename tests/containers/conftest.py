"""Images for the container tests."""

import pytest

from support import docker


@pytest.fixture(scope="session")
def base_image():
    """A clean Debian."""
    return docker.base_image()


@pytest.fixture(scope="session")
def image():
    """The product's image. tests/acceptance/test_deployments.py runs the whole Dockerfile."""
    return docker.quick_image()
