"""Builds libmeshfit and the programs with the project's Makefile, and puts them into the wheel."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

HERE = Path(__file__).resolve().parent
ROOT = HERE / "source" if (HERE / "source").is_dir() else HERE.parents[1]  # an sdist has its own
VERSION = re.findall(r'"(.*)"', (ROOT / "proto/base/version.h").read_text())[0]
LIBRARY, CLIENT, DAEMON = "build/lib/libmeshfit.so", "build/bin/meshfit", "build/bin/meshfitd"


def platform_tag() -> str:
    """The widest that fits Python, which on a Raspberry Pi has 32 bits under a kernel of 64."""
    return [tag for tag in platform_tags() if tag.startswith("linux_")][-1]


class NativeParts(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        built = [LIBRARY, CLIENT, DAEMON]
        made = subprocess.run(["make", "-s", f"-j{os.cpu_count()}", *built], cwd=ROOT, check=False)
        if made.returncode:
            raise SystemExit("meshfit did not compile; docs/install.md names what it needs")
        self.stripped = tempfile.TemporaryDirectory()
        for path in built:
            name = Path(path).name
            copy = f"{self.stripped.name}/{name}"
            subprocess.run(["strip", "-o", copy, ROOT / path], check=True)
            if path != DAEMON:  # the package finds its own, whatever the PATH
                build_data["force_include"][copy] = f"meshfit/native/{name}"
            if path != LIBRARY:
                build_data["shared_scripts"][copy] = name
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_tag()}"
