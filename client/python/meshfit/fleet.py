"""A running fleet, through the package's own copy of the client."""

import json
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from meshfit._library import NATIVE, MeshfitError, warn
from meshfit._table import as_frame, columns_of
from meshfit.model import DEFAULT_NAME, FilePath, Model, command_flags


def _spell(number: float) -> str:
    """As the library does. One gap turns a column of ids into floats, and 7.0 is not device 7."""
    return repr(float(number)).removesuffix(".0")


class Fleet:
    """The daemons of a fleet file, which `meshfit up` or a deployment runs.

    Tokens and certificates are those that the file names. `name` picks one of `models`.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path).absolute()
        self.path.stat()

    def _document(self) -> Any:
        return json.loads(self.path.read_text("utf-8-sig"))

    @property
    def agents(self) -> list[str]:
        return [agent["id"] for agent in self._document()["agents"]]

    @property
    def models(self) -> list[str]:
        """Their names. The first is served when none is named."""
        return [DEFAULT_NAME, *self._document().get("models", {})]

    def _run(self, command: str, *operands: str, rows: str = "", **options: object) -> Any:
        flags = command_flags({"config": str(self.path), **options})
        done = subprocess.run(
            [NATIVE / "meshfit", command, *flags, "--", *operands],
            input=rows,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode:
            raise MeshfitError(done.stderr.strip().replace(f"meshfit {command}: ", "", 1))
        return done.stdout

    def feed(
        self,
        rows: pd.DataFrame | FilePath,
        agent: str,
        *,
        stream: str | None = None,
        end: bool = False,
    ) -> dict[str, Any]:
        """Sends a DataFrame or a file, and returns the counts: accepted, skipped and rejected.

        Lags carry on across the calls that name one `stream`. `end` closes a lockstep stream.
        """
        options = {"agent": agent, "stream": stream, "end": end, "json": True}
        if isinstance(rows, str | os.PathLike):
            answer = self._run("feed", os.fspath(Path(rows).absolute()), rows="", **options)
        else:
            names, columns = zip(*columns_of(as_frame(rows)), strict=True)
            frame = pd.DataFrame(dict(enumerate(columns)))
            text = frame.to_csv(header=list(names), index=False, float_format=_spell)
            options |= {"format": "csv", "separator": "comma", "decimal": "point"}
            answer = self._run("feed", "-", rows=text, **options)
        counts: dict[str, Any] = json.loads(answer)
        if counts["rejected"]:
            warn(f"{agent} rejected {counts['rejected']} rows: {counts['errors']}")
        return counts

    def wait(self, timeout: float | None = None, *, name: str | None = None) -> None:
        """Returns once the fleet has converged on all that it was fed before the call.

        After `timeout` seconds it raises MeshfitError, with the reason.
        """
        self._run("wait", timeout=timeout, name=name)

    def status(self, *, name: str | None = None) -> dict[str, Any]:
        """The coordinator's report: the body of its /v1/status."""
        report: dict[str, Any] = json.loads(self._run("status", json=True, name=name))
        return report

    def model(self, agent: str | None = None, *, name: str | None = None) -> Model:
        """The model that an agent serves now; by default the first agent's."""
        agent = agent or self.agents[0]
        return Model.from_json(self._run("export", agent=agent, name=name, output="-"))

    def predict(
        self,
        frame: pd.DataFrame,
        agent: str | None = None,
        *,
        name: str | None = None,
        level: float | None = None,
        trust: bool = False,
        keep: Iterable[str] = (),
    ) -> pd.DataFrame:
        """Model.predict() with an agent's model. The rows stay on this machine."""
        return self.model(agent, name=name).predict(frame, level=level, trust=trust, keep=keep)
