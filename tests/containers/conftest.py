"""Images for the container tests."""

import pytest

from support import docker


@pytest.fixture(scope="session")
def base_image():
    """A clean Debian."""
    return docker.base_image()


@pytest.fixture(scope="session")
def image():
    """The product's image."""
    return docker.product_image()
