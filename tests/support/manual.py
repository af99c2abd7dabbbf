"""The examples of a manual's pages."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from support.fleet import BIN, sole_use


def blocks(page: Path, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def run_examples(script: str, conf: Path) -> None:
    Path("conf").symlink_to(conf)
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "no_proxy": "*"}
    with sole_use("docs"), Path("log").open("w") as log:  # they use the default ports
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
