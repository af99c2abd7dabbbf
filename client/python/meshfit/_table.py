"""DataFrames to the library's tables and back. What a cell means is left to the library."""

import ctypes
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from meshfit._library import Column, Table, encode

EXACT_INTEGERS = 2**53

# A name, and an array of numpy's or of pandas'.
Named = tuple[object, Any]


def as_frame(rows: Any) -> pd.DataFrame:
    return rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows)


def columns_of(frame: pd.DataFrame) -> list[Named]:
    """The named levels of its index count too, and durations are in seconds."""
    index = frame.index
    levels = [name for name in index.names if name is not None and name not in frame]
    columns = [*((name, index.get_level_values(name)) for name in levels), *frame.items()]
    return [(name, _array(values)) for name, values in columns]


def _array(values: pd.Series | pd.Index) -> Any:
    dtype = values.dtype
    if dtype.kind == "m":
        return np.asarray(values.array.total_seconds())
    return values.values if isinstance(dtype, np.dtype) else values.array


def _numbers(values: Any) -> NDArray[np.float64] | None:
    """Longer integers, such as serial numbers, keep their digits only as text."""
    dtype = values.dtype
    kind = dtype.categories.dtype.kind if isinstance(dtype, pd.CategoricalDtype) else dtype.kind
    if kind not in "fiu":
        return None
    numbers = np.ascontiguousarray(values.astype(np.float64, copy=False))
    is_long = kind != "f" and np.count_nonzero(np.abs(numbers) >= EXACT_INTEGERS)
    return None if is_long else numbers


def _distinct(values: Any) -> tuple[NDArray[np.integer], list[str]]:
    """The place of each cell's text in a list, or -1 for a missing one."""
    if isinstance(values, pd.Categorical) and len(values) > len(values.categories):
        return values.codes, [str(category) for category in values.categories.tolist()]
    is_mixed = values.dtype == object and pd.api.types.infer_dtype(values) != "string"
    if len(values) > 1 and not is_mixed:
        places, distinct = pd.factorize(values)
    else:  # equal objects, such as 1 and True, may be written differently
        missing = pd.isna(values)
        places, distinct = np.where(missing, -1, np.arange(len(values))), values
    if values.dtype.kind == "M":
        distinct = pd.DatetimeIndex(distinct)
        if distinct.tz is None and (distinct == distinct.floor("s")).all():
            times = np.datetime_as_string(distinct.values, "s").tolist()
            return places, [time.replace("T", " ") for time in times]
    return places, [str(cell) for cell in distinct.tolist()]


def _texts(values: Any) -> tuple[NDArray[np.uintp], object]:
    """The address of each cell's text, and what keeps the texts alive."""
    places, texts = _distinct(values)
    encoded = (ctypes.c_char_p * (len(texts) + 1))(*map(encode, texts))
    return np.frombuffer(memoryview(encoded), np.uintp)[places], encoded


def to_table(columns: Iterable[Named], row_count: int) -> Table:
    described: list[Any] = []  # as tuples, which ctypes takes for structures
    owners: list[object] = []
    for name, values in columns:
        if (numbers := _numbers(values)) is not None:
            described.append((encode(str(name)), numbers.ctypes.data, None))
            owners.append(numbers)
        else:
            addresses, texts = _texts(values)
            described.append((encode(str(name)), None, addresses.ctypes.data))
            owners += [addresses, texts]
    table = Table((Column * len(described))(*described), len(described), row_count)
    table.owners = owners
    return table


def _cells(column: Column, count: int) -> Any:
    if column.numbers:
        numbers = (ctypes.c_double * count).from_address(column.numbers)
        return np.frombuffer(memoryview(numbers)).copy()
    texts = (ctypes.c_char_p * count).from_address(column.texts)
    return [text and text.decode(errors="replace") for text in texts[:]]


def from_table(table: Table, names: Iterable[str] | None = None) -> dict[str, Any]:
    """Copies the named columns, or all."""
    columns = {column.name.decode(): column for column in table.columns[: table.column_count]}
    return {name: _cells(columns[name], table.row_count) for name in names or columns}
