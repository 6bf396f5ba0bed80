"""Reads the maps of `GridWorld`, as people type and save them."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...specs import Array

MAX_SIDE = 256
"""The most rows, and the most columns, that a map may have."""

MAX_FILE_BYTES = 2**20

FLOOR = "."


def read_map(path: str | os.PathLike[str], symbols: Sequence[str]) -> Array:
    """`parse_map` for a file in UTF-8 or UTF-16, with or without a byte-order mark."""
    with Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"{path}: a map file may hold at most {MAX_FILE_BYTES:,} bytes.")
    return parse_map(data.decode(json.detect_encoding(data), "replace"), symbols, str(path))


def parse_map(text: str, symbols: Sequence[str], source: str) -> Array:
    """The symbol of each cell, `[H, W]`. Errors name `source`, the line and the column.

    Space around a row and blank lines around the map are ignored. But where tabs part the cells,
    as a spreadsheet saves them, an empty cell is floor.
    """
    lines = text.removeprefix("\ufeff").splitlines()
    while lines and not lines[-1].strip():
        lines.pop()
    is_table = any("\t" in line.strip() for line in lines)
    columns = max(line.rstrip().count("\t") + 1 for line in lines) if is_table else 0
    rows: list[list[str]] = []
    for number, line in enumerate(lines, 1):
        if not rows and not line.strip():
            continue
        place = f"{source}, line {number}"
        _check_symbols(line, symbols, place)
        cells = [cell.strip() or FLOOR for cell in line.split("\t")[:columns]]
        rows.append(row := list("".join(cells) if is_table else line.strip()))
        if max(len(rows), len(row)) > MAX_SIDE:
            raise ValueError(f"{place}: a map may have at most {MAX_SIDE} rows and columns.")
        if len(row) != len(rows[0]):
            raise ValueError(
                f"{place}: this row has {len(row)} cells, but the first has {len(rows[0])}."
            )
    if not rows:
        raise ValueError(f"{source}: the map is empty.")
    return np.array(rows)


def _check_symbols(line: str, symbols: Sequence[str], place: str) -> None:
    indent = len(line) - len(line.lstrip())
    for column, symbol in enumerate(line.strip(), indent + 1):
        if symbol == "\ufffd":
            raise ValueError(f"{place}, column {column}: unreadable text. Save the map as UTF-8.")
        if symbol not in symbols and symbol != "\t":
            hint = "Write '.' for floor" if symbol.isspace() else "Add others to `objects`"
            if symbol in ',;"':
                hint = f"Save a spreadsheet with tabs and no quotes. {hint}"
            raise ValueError(
                f"{place}, column {column}: unknown symbol {symbol!r}. "
                f"The symbols are {', '.join(map(repr, symbols))}. {hint}."
            )
