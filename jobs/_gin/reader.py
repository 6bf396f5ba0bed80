"""Feeds gin files to gin one statement at a time, so that each error has a file and a line."""

import contextlib
import importlib.util
import io
import itertools
import json
import re
import tokenize
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gin
from gin import config_parser
from gin.config_parser import BindingStatement, BlockDeclaration, ImportStatement, IncludeStatement

from ... import configs
from ..._runtime.quiet import without_native_notices
from ..._runtime.tf_agents_imports import allow_tf_agents_imports
from .._run_folder.migrations import with_current_names
from ..errors import JobError, suggestion
from .mistakes import BACKSLASHES, explain

MAX_BYTES = 2**18
"""The size limit of a config together with all the files that it includes."""
MAX_INCLUDE_DEPTH = 16

# A Windows path in a string that is not raw, where Python reads a backslash as an escape.
_GARBLED_PATH = re.compile(
    r"""(?m)^[^#\n]*?(?<![\w'"])['"][A-Za-z]:(?=\\\w)[^'"]*?\\[abfnrtv0-7]"""
)


class GinReader:
    """Applies gin files and bindings, and records where each binding was made.

    An include is looked for beside its file, in the working folder, in our configs, and then in a
    package.

    Attributes:
        places: For each `(scope, configurable, parameter)`, where it was last bound.
    """

    def __init__(self) -> None:
        self.places: dict[tuple[str, str, str], str] = {}
        self._bytes_left = MAX_BYTES

    def apply_file(self, path: Path, asker: str, chain: tuple[Path, ...] = ()) -> None:
        """Applies a file. `chain` holds the files that include it; errors point at `asker`."""
        if any(map(path.samefile, chain)):
            cycle = " -> ".join(other.name for other in [*chain, path])
            raise JobError(f"{asker}: the includes form a cycle: {cycle}.")
        if len(chain) > MAX_INCLUDE_DEPTH:
            raise JobError(f"{asker}: includes may be nested at most {MAX_INCLUDE_DEPTH} deep.")
        text = self.read(path, asker)
        self.apply(text, lambda number: f"{path}, line {number}", (*chain, path))

    def read(self, path: Path, asker: str) -> str:
        """A file's text, with the module names of older releases brought up to date."""
        with path.open("rb") as file:
            data = file.read(self._bytes_left + 1)
        self._bytes_left -= max(len(data), 1024)  # So that many tiny files add up too.
        if self._bytes_left < 0:
            raise JobError(f"{asker}: a config and its includes hold at most {MAX_BYTES:,} bytes.")
        return with_current_names(decode(data))

    def apply(
        self, text: str, place_of: Callable[[int], str], chain: tuple[Path, ...] = ()
    ) -> None:
        """Applies statements. `place_of` turns a line number into a location for messages."""
        lines, found = lines_of(text), statements_in(text, place_of)
        starts = [statement.location.line_num for statement in found] + [len(lines) + 1]
        imports = block = ""  # Under dynamic registration, each statement needs the imports.
        for statement, start, stop in zip(found, starts, starts[1:], strict=False):
            place, code = place_of(start), "".join(lines[start - 1 : stop - 1])
            if _GARBLED_PATH.search(code):
                warnings.warn(f"{place}: {BACKSLASHES}.", stacklevel=2)
            match statement:
                case IncludeStatement(name):
                    self.apply_file(_included(name, place, chain), place, chain)
                case BlockDeclaration():
                    block = code
                case ImportStatement(module):
                    imports += code.lstrip()
                    if re.match(r"(tf_agents|gin\.tf)\b", module):
                        allow_tf_agents_imports()
                    is_ours = module.startswith("drivetrain.")
                    (without_native_notices()(_parse) if is_ours else _parse)(imports, place)
                case BindingStatement(scope, selector, name, _, location):
                    heading = "" if location.char_num is None else block
                    _parse(imports + (heading + code).lstrip(), place)
                    self.places.pop(key := (scope, selector.rpartition(".")[2], name), None)
                    self.places[key] = place


def decode(data: bytes) -> str:
    """Decodes UTF-8, 16 or 32, with or without a byte-order mark. Invalid bytes become U+FFFD."""
    return data.decode(json.detect_encoding(data), "replace")


class _NamesOnly(config_parser.ParserDelegate):  # type: ignore[misc]
    """Lets a file be parsed before its imports have registered what it refers to."""

    configurable_reference = macro = lambda self, name, *_: name


def lines_of(text: str) -> list[str]:
    """The lines of `text`, each ending in a plain newline."""
    return io.StringIO(text + "\n", newline=None).readlines()


def statements_in(text: str, place_of: Callable[[int], str]) -> list[Any]:
    """The statements of a gin file, parsed but not applied. References are left as names."""
    lines = lines_of(text)
    for number, line in enumerate(lines, 1):
        if "\ufffd" in line.partition("#")[0] or "\0" in line:
            advice = "this is not UTF-8 or UTF-16 text. Save the file as UTF-8."
            raise JobError(f"{place_of(number)}: {advice}")
    found, number = [], 1
    try:
        parser = config_parser.ConfigParser("".join(lines), _NamesOnly())
        for statement in parser:
            found.append(statement)
            number = parser.current_token.start[0]
    except (SyntaxError, TypeError, tokenize.TokenError, RecursionError, MemoryError) as error:
        number = min(getattr(error, "lineno", None) or number, len(lines))
        while number < len(lines) and not lines[number - 1].partition("#")[0].strip():
            number += 1
        raise JobError(f"{place_of(number)}: {explain(error, lines[number - 1])}") from error
    return found


def _parse(code: str, place: str) -> None:
    try:
        gin.parse_config(code)
    except Exception as error:  # An import runs the user's code, which may raise anything.
        raise JobError(f"{place}: {explain(error, '')}") from error


def in_package(name: str) -> Iterator[Path]:
    """Where `name` may lie if its folder is a package, written as `a/b` or `a.b`, as gin allows."""
    package, _, file = name.rpartition("/")
    with contextlib.suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(package.replace("/", "."))
        yield from (Path(x, file) for x in (spec and spec.submodule_search_locations) or ())


def _included(name: str, asker: str, chain: tuple[Path, ...]) -> Path:
    folders = [*(path.parent for path in chain[-1:]), Path(), configs.FOLDER]
    for path in itertools.chain((folder / name for folder in folders), in_package(name)):
        if path.is_file():
            return path
    choices = [path.name for folder in folders for path in folder.glob("*.gin")]
    raise JobError(f"{asker}: there is no file {name!r}.{suggestion(name, choices)}")
