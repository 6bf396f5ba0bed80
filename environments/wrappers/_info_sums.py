"""Running sums of the numbers in infos, kept row by row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...specs import Leaf
from ...trajectories._episodes.totals import running_total
from .._core import infos
from .._core.infos import Outer
from .._core.rows import choose, some

# Sums are a dict from each info key to its "parts" and its "totals". The parts are the sums of a
# dict under that key. The totals hold a `(total, has)` pair for each shape of value, since rows may
# differ in it: `total` is `[*outer, *shape]`, and `has` marks the rows in which it counts.
Sums = dict[Any, dict[str, Any]]


def clear(sums: Sums, rows: Leaf) -> None:
    """Forgets the sums of `rows`."""
    for entry in sums.values():
        clear(entry["parts"], rows)
        left = {shape: (total, has & ~rows) for shape, (total, has) in entry["totals"].items()}
        entry["totals"] = {shape: pair for shape, pair in left.items() if some(pair[1])}


def add(sums: Sums, info: Mapping[Any, Any], rows: Leaf, outer: Outer) -> None:
    """Adds what is numeric in `info` to the sums of `rows`."""
    for key, value, present in infos.entries(info, outer):
        entry = sums.setdefault(key, {"parts": {}, "totals": {}})
        if isinstance(value, Mapping):
            add(entry["parts"], value, rows & present, outer)
            continue
        for number, where in _numbers(value, rows & present, outer):
            _add_number(entry["totals"], number, where, str(number.shape[len(outer) :]))


def _add_number(totals: dict[str, Any], number: Leaf, rows: Leaf, shape: str) -> None:
    for other, (_, has) in totals.items():
        if other != shape:  # A row keeps to the shape that its episode began with.
            rows = rows & ~has
    if some(rows):
        total, has = totals.get(shape) or (np.zeros(number.shape)[()], rows & False)
        totals[shape] = running_total(total, number, has, rows)[()], has | rows


def _numbers(value: Any, rows: Leaf, outer: Outer) -> Iterator[tuple[Leaf, Leaf]]:
    """What is numeric in `value`, as float64 `[*outer, ...]` arrays with the rows they are for."""
    try:
        array = np.asarray(value)
    except ValueError:  # A ragged list.
        return
    if array.shape[: len(outer)] != outer:
        return
    if array.dtype.kind in "biuf":
        yield array.astype(np.float64)[()], rows
    elif outer and array.dtype == object:  # The rows differ in type or shape.
        for row in np.flatnonzero(rows):
            for number, _ in _numbers(array[row], np.True_, ()):
                yield np.broadcast_to(number, outer + number.shape), np.arange(*outer) == row


def report(sums: Sums, outer: Outer) -> tuple[dict[Any, Any], Leaf]:
    """The sums as an info, and the rows that have any."""
    info: dict[Any, Any] = {}
    anywhere = np.zeros(outer, bool)[()]
    for key, entry in sums.items():
        value, has = (
            _column(entry["totals"], outer) if entry["totals"] else report(entry["parts"], outer)
        )
        if some(has):
            info |= {key: value, f"_{key}": has.copy()} if outer else {key: value}
            anywhere = anywhere | has
    return info, anywhere


def _column(totals: dict[str, Any], outer: Outer) -> tuple[Leaf, Leaf]:
    if len(totals) == 1:
        [(total, has)] = totals.values()
        return choose(has, total.copy(), np.zeros_like(total)), has
    column = np.full(outer, None, object)
    for total, has in totals.values():
        for row in np.flatnonzero(has):
            column[row] = total[row].copy()
    return column, np.any([has for _, has in totals.values()], axis=0)
