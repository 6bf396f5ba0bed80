"""Converts small pandas tables made in an episode, such as a row or a window, to plain data."""

import contextlib
import importlib
from typing import Any

import numpy as np

from ..._runtime.user_code import package_of

_MAX_CELLS = 10_000  # A larger table is probably a dataset, which a replay loads again.


def parts_of(table: Any) -> tuple[Any, ...] | None:
    """What `made_from` needs; `None` unless `table` is a small table that round-trips exactly."""
    kind = type(table)
    if package_of(kind) != "pandas" or kind.__name__ not in ("DataFrame", "Series"):
        return None
    with contextlib.suppress(TypeError, ValueError):
        if table.size <= _MAX_CELLS and not table.attrs:
            frame = table.to_frame(0) if table.ndim == 1 else table
            columns = tuple(_column(column) for _, column in frame.items())
            label = table.name if table.ndim == 1 else _axis(table.columns)
            parts = table.ndim, label, _axis(table.index), columns
            again = made_from(parts)
            if again.equals(table) and all(map(_is_same_axis, again.axes, table.axes)):
                return parts
    return None


def _column(values: Any) -> tuple[Any, str]:
    is_numeric = isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf"
    return np.array(values) if is_numeric else tuple(values), str(values.dtype)


def _axis(index: Any) -> tuple[Any, ...]:
    return *_column(index), index.name, getattr(index, "freqstr", None)


def _is_same_axis(one: Any, other: Any) -> bool:
    return bool(one.dtype == other.dtype and one.names == other.names and one.equals(other))


def made_from(parts: tuple[Any, ...]) -> Any:
    """The inverse of `parts_of`."""
    pandas = importlib.import_module("pandas")

    def axis(values: Any, dtype: str, name: Any, frequency: str | None) -> Any:
        index = pandas.Index(list(values), dtype=dtype, name=name, tupleize_cols=False)
        return type(index)(index, freq=frequency) if frequency else index

    rank, label, rows, columns = parts
    series = [pandas.Series(list(values), dtype=dtype) for values, dtype in columns]
    if rank == 1:
        return series[0].set_axis(axis(*rows)).rename(label)
    frame = pandas.DataFrame(dict(enumerate(series)), index=range(len(rows[0])))
    return frame.set_axis(axis(*rows)).set_axis(axis(*label), axis=1)
