"""Models: loading, predicting, tuning and fitting."""

import json
import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from meshfit._library import MeshfitError, Query, c_texts, call, encode, library, take_text, warn
from meshfit._table import Named, as_frame, columns_of, from_table, to_table

FilePath = str | os.PathLike[str]
DEFAULT_NAME = "default"


class Model:
    """What a model file holds. It never changes, and may be pickled and shared among threads."""

    def __init__(self, handle: int) -> None:
        """Use load() or fit()."""
        self._handle = handle
        weakref.finalize(self, library.meshfit_model_free, handle).atexit = False

    @staticmethod
    def from_json(text: str) -> "Model":
        handle, notes = call(library.meshfit_model_parse, encode(text))
        model = Model(handle)
        warn(notes)
        return model

    def to_json(self) -> str:
        return take_text(call(library.meshfit_model_json, self._handle)[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_json, (self.to_json(),)

    def save(self, path: FilePath) -> None:
        Path(path).write_text(self.to_json(), encoding="utf-8")

    def predict(
        self,
        frame: pd.DataFrame,
        *,
        level: float | None = None,
        trust: bool = False,
        keep: Iterable[str] = (),
    ) -> pd.DataFrame:
        """The columns that `meshfit predict` prints, under the index of `frame`.

        `level` adds intervals, `trust` a word for any doubt, and `keep` echoes columns as text.
        A row that cannot be predicted has missing cells, and a MeshfitWarning says why.
        """
        answer, notes = Predictor(self, level=level, trust=trust, keep=keep)._answer(frame)
        warn(notes)
        return answer


class Predictor:
    """Predicts one stream that comes in parts: lags and gaps carry on from call to call."""

    def __init__(
        self,
        model: Model,
        *,
        level: float | None = None,
        trust: bool = False,
        keep: Iterable[str] = (),
    ) -> None:
        query = Query(level or 0, bool(trust), c_texts([keep] if isinstance(keep, str) else keep))
        self._handle, _ = call(library.meshfit_predictor_new, model._handle, query)
        self._lock = threading.Lock()
        weakref.finalize(self, library.meshfit_predictor_free, self._handle).atexit = False

    def _columns(
        self, columns: list[Named], row_count: int, names: list[str] | None = None
    ) -> tuple[dict[str, Any], str]:
        with self._lock:
            table, notes = call(library.meshfit_predict, self._handle, to_table(columns, row_count))
            return from_table(table.contents, names), notes

    def _answer(self, rows: Any) -> tuple[pd.DataFrame, str]:
        frame = as_frame(rows)
        columns, notes = self._columns(columns_of(frame), len(frame))
        # Joined and resampled records make fewer rows than they are.
        index = frame.index if len(next(iter(columns.values()))) == len(frame) else None
        return pd.DataFrame(columns, index, copy=False), notes

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """As Model.predict()."""
        answer, notes = self._answer(frame)
        warn(notes)
        return answer


def load(path: FilePath) -> Model:
    """Reads a model file, as `meshfit fit`, `export` and `run -o` write it."""
    handle, notes = call(library.meshfit_model_load, os.fsencode(Path(path)))
    model = Model(handle)
    warn(notes)
    return model


def command_flags(options: Mapping[str, object]) -> list[str]:
    """no_intercept=True is --no-intercept, and lags=[1, 2] is --lags=1 --lags=2."""
    words = []
    for name, given in options.items():
        flag = "--" + name.strip("_").replace("_", "-")
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        for value in given if is_list else [given]:  # type: ignore[attr-defined]
            if isinstance(value, bool | np.bool_):
                words += [flag] if value else []
            elif value is not None:
                # The reader tidies the blanks in a column's name, and a comma would split it.
                text = " ".join(str(value).split()).replace(",", "\\,") if is_list else value
                words.append(f"{flag}={text}")
    return words


def tune(frame: pd.DataFrame, **options: object) -> dict[str, Any]:
    """`meshfit init`: returns a fleet file's contents. The keywords are that command's flags.

    A column of pandas' category type is a category, even if it holds numbers.
    """
    frame = as_frame(frame)
    columns = columns_of(frame)
    codes = [name for name, values in columns if isinstance(values, pd.Categorical)]
    flags = command_flags({"categorical": codes}) + command_flags(options)
    text, notes = call(library.meshfit_tune, to_table(columns, len(frame)), c_texts(flags))
    fleet: dict[str, Any] = json.loads(take_text(text))
    # The other notes only describe choices that the fleet file shows.
    warn("\n".join(line for line in notes.splitlines() if line.startswith("Warning")))
    return fleet


def _with_model(text: str, name: str) -> str:
    """The fleet file with the named model in the place of its own."""
    fleet = json.loads(text)
    models = fleet.pop("models", {})
    if name not in models:
        raise MeshfitError(f'the fleet has no model "{name}"; it has {[DEFAULT_NAME, *models]}')
    fleet.pop("learning", None)
    return json.dumps(fleet | models[name])


def fit(
    fleet: Mapping[str, Any] | FilePath, frame: pd.DataFrame, *, name: str = DEFAULT_NAME
) -> Model:
    """`meshfit fit`: the model of all rows, under a fleet file or its contents."""
    text = (
        json.dumps(dict(fleet))
        if isinstance(fleet, Mapping)
        else Path(fleet).read_text("utf-8-sig")
    )
    text = text if name == DEFAULT_NAME else _with_model(text, name)
    frame = as_frame(frame)
    handle, notes = call(library.meshfit_fit, encode(text), to_table(columns_of(frame), len(frame)))
    model = Model(handle)
    warn(notes)
    return model
