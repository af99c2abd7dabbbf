"""meshfit.h, for ctypes."""

import ctypes
import warnings
from collections.abc import Iterable
from ctypes import POINTER, c_char, c_char_p, c_double, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

NATIVE = Path(__file__).parent / "native"


class MeshfitError(ValueError):
    """meshfit refused a call. The message names the place and the cause."""


class MeshfitWarning(UserWarning):
    """What the client would print beside a result: rows that were not used, or a doubt."""


class Report(ctypes.Structure):
    _fields_ = [("code", c_int), ("error", c_char * 1024), ("notes", c_char * 8192)]


class Column(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("numbers", c_void_p), ("texts", c_void_p)]


class Table(ctypes.Structure):
    _fields_ = [("columns", POINTER(Column)), ("column_count", c_size_t), ("row_count", c_size_t)]


class Query(ctypes.Structure):
    _fields_ = [("level", c_double), ("trust", c_int), ("keep", POINTER(c_char_p))]


_REPORT = POINTER(Report)
_SIGNATURES: dict[str, list[Any]] = {
    "meshfit_version": [c_char_p],
    "meshfit_model_load": [c_void_p, c_char_p, _REPORT],
    "meshfit_model_parse": [c_void_p, c_char_p, _REPORT],
    "meshfit_model_json": [c_void_p, c_void_p, _REPORT],
    "meshfit_model_free": [None, c_void_p],
    "meshfit_predictor_new": [c_void_p, c_void_p, POINTER(Query), _REPORT],
    "meshfit_predict": [POINTER(Table), c_void_p, POINTER(Table), _REPORT],
    "meshfit_predictor_free": [None, c_void_p],
    "meshfit_tune": [c_void_p, POINTER(Table), POINTER(c_char_p), _REPORT],
    "meshfit_fit": [c_void_p, c_char_p, POINTER(Table), _REPORT],
    "meshfit_text_free": [None, c_void_p],
}
# By MeshfitCode; the others are a MeshfitError.
_EXCEPTIONS = {3: FileNotFoundError, 4: OSError}


def _open() -> ctypes.CDLL:
    try:
        opened = ctypes.CDLL(str(NATIVE / "libmeshfit.so"))
    except OSError as error:
        raise ImportError(f"{error}; docs/library.md names the packages to install") from error
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(opened, name)
        function.restype, function.argtypes = result, arguments
    return opened


library = _open()


def call(function: Any, *arguments: object) -> tuple[Any, str]:
    """Calls a function that takes a report last. Returns its result and its notes, or raises."""
    report = Report()
    result = function(*arguments, report)
    if report.code:
        raise _EXCEPTIONS.get(report.code, MeshfitError)(report.error.decode(errors="replace"))
    return result, report.notes.decode(errors="replace")


def warn(notes: str) -> None:
    """For a public function: the warning points at its caller."""
    if notes.strip():
        warnings.warn(notes.strip(), MeshfitWarning, stacklevel=3)


def encode(text: str) -> bytes:
    if "\0" in text:
        raise MeshfitError(f"{text[:60]!r} holds a NUL character")
    return text.encode()


def c_texts(texts: Iterable[str]) -> "ctypes.Array[c_char_p]":
    """Ended by NULL."""
    encoded = [encode(text) for text in texts]
    return (c_char_p * (len(encoded) + 1))(*encoded)


def take_text(pointer: int) -> str:
    try:
        return ctypes.string_at(pointer).decode()
    finally:
        library.meshfit_text_free(pointer)
