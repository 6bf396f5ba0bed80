"""Finds and parses gin files, and explains their mistakes."""

import contextlib
import itertools
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags as absl_flags

from ... import configs
from ..errors import JobError, suggestion
from . import mistakes
from .reader import GinReader, in_package

module_folders: list[str] = []
"""The folders of the gin files parsed so far, where their imports may have come from."""

_reader = GinReader()


def define_flags(flags: absl_flags.FlagValues) -> None:
    """Adds `--gin_file` and `--gin_param` to a command."""
    absl_flags.DEFINE_multi_string("gin_file", None, "A further gin file. Repeatable.", flags)
    absl_flags.DEFINE_multi_string("gin_param", None, "A binding, 'a.b = 1'. Repeatable.", flags)


def parse_flags(
    flags: absl_flags.FlagValues, config: Sequence[Path] = (), overrides: Sequence[str] = ()
) -> None:
    """Applies a command's config, its `--gin_file`s, its `--gin_param`s, and then `overrides`."""
    files = [*config, *map(find_config, flags.gin_file or ())]
    parse(files, [*(flags.gin_param or ()), *overrides])


def find_config(name: str) -> Path:
    """The file at the path `name`, or else a bundled config, or else a file in a package."""
    bundled = configs.FOLDER / f"{name.removesuffix('.gin')}.gin"
    for path in itertools.chain([Path(name), bundled], in_package(name)):
        if path.is_file():
            return path
    neighbours = [str(path) for path in Path(name).parent.glob("*.gin")]
    hint = suggestion(name, [*configs.bundled(), *neighbours]) or " See `drivetrain configs`."
    raise JobError(f"There is no file or bundled config {name!r}.{hint}")


def parse(files: Sequence[Path], bindings: Sequence[str]) -> None:
    """Applies gin files and then single bindings. An `import` also finds modules beside `files`."""
    global _reader
    _reader = GinReader()
    for folder in dict.fromkeys(str(path.resolve().parent) for path in files):
        sys.path.append(folder)
        module_folders.append(folder)
    for path in files:
        _reader.apply_file(path, str(path))
    for binding in bindings:
        _reader.apply(binding, lambda _: f"--gin_param {binding!r}")  # noqa: B023 - Used at once.
    for mistake in mistakes.wrong_values():
        raise JobError(_located(mistake))


def refuse_namesake_bindings() -> None:
    """Stops at a binding that missed the part that it was meant for. Call it once that is built."""
    for mistake in mistakes.namesake_bindings():
        raise JobError(_located(mistake))


def warn_of_idle_bindings() -> None:
    """Warns of bindings that had no effect. Call it once a job's parts are built."""
    for mistake in mistakes.idle_bindings():
        warnings.warn(_located(mistake), stacklevel=2)


def _located(mistake: mistakes.Mistake) -> str:
    (scope, selector, name, _), fault = mistake
    if selector == "gin.macro":
        scopes, _, macro = scope.rpartition("/")
        return f"{_reader.places.get((scopes, macro, ''), 'A binding')}: {scope} {fault}"
    place = _reader.places.get((scope, selector.rpartition(".")[2], name), "A binding")
    return f"{place}: {mistake[0].key} {fault}"


@contextlib.contextmanager
def pointing_at_bindings() -> Iterator[None]:
    """Puts the file and line in front of a `JobError` that blames a setting."""
    try:
        yield
    except JobError as error:
        for setting in error.settings:
            if places := [place for (*_, name), place in _reader.places.items() if name == setting]:
                if not places[-1].startswith("--"):
                    raise JobError(f"{places[-1]}: {error}") from error
                break
        raise
