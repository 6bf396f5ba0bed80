"""Finds and parses gin files, and explains their mistakes."""

import contextlib
import importlib.util  # noqa: F401 - Gin uses it to find an `include`, but does not import it.
import inspect
import re
import sys
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path

import gin
from absl import flags as absl_flags

from .. import configs
from ..policies.quiet import silenced_stderr
from .errors import JobError, one_line, suggestion

module_folders: list[str] = []
"""The folders of the gin files parsed so far, where their imports may have come from."""


def define_flags(flags: absl_flags.FlagValues) -> None:
    """Adds `--gin_file` and `--gin_param` to a command."""
    for name, summary in [
        ("gin_file", "A further gin file."),
        ("gin_param", "A binding, 'a.b = 1'."),
    ]:
        absl_flags.DEFINE_multi_string(name, None, f"{summary} Repeatable.", flag_values=flags)


def parse_flags(
    flags: absl_flags.FlagValues, config: Sequence[Path] = (), overrides: Sequence[str] = ()
) -> None:
    """Applies a command's config, its `--gin_file`s, its `--gin_param`s, and then `overrides`."""
    files = [*config, *map(find_config, flags.gin_file or ())]
    parse(files, [*(flags.gin_param or ()), *overrides])


def find_config(name: str) -> Path:
    """The file at the path `name`, or else the bundled config of that name."""
    bundled = configs.FOLDER / f"{name.removesuffix('.gin')}.gin"
    for path in (Path(name), bundled):
        if path.is_file():
            return path
    neighbours = [str(path) for path in Path(name).parent.glob("*.gin")]
    hint = suggestion(name, [*configs.bundled(), *neighbours]) or " See `drivetrain configs`."
    raise JobError(f"There is no file or bundled config {name!r}.{hint}")


def parse(files: Sequence[Path], bindings: Sequence[str]) -> None:
    """Applies gin files and then single bindings.

    An `include` is looked up in the working folder, beside `files`, then among the bundled configs.
    An `import` also finds modules beside `files`.
    """
    for folder in dict.fromkeys(str(path.resolve().parent) for path in files):
        gin.add_config_file_search_path(folder)
        sys.path.append(folder)
        module_folders.append(folder)
    gin.add_config_file_search_path(str(configs.FOLDER))
    with silenced_stderr():  # Configs import TensorFlow.
        for path in files:
            with _explained(str(path)):
                gin.parse_config_file(str(path))
        for binding in bindings:
            with _explained(f"--gin_param {binding!r}"):
                gin.parse_config(binding)


def operative_config() -> str:
    """The settings that have been used so far, as a gin file without empty sections."""
    text = re.sub(r"# Parameters for .*\n# =+\n# None\.\n\n?", "", gin.operative_config_str())
    return re.sub(r"(?m)^(import \S+) as \w+$", r"\1", text)


@contextlib.contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, SyntaxError, ImportError, OSError, tokenize.TokenError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error).partition("\n")[0]
        if place := re.search(r'In file "(.*)", line (\d+)', str(error)):
            source = f"{place[1]}, line {place[2]}"
        elif isinstance(error, SyntaxError) and error.filename:
            source = f"{error.filename}, line {error.lineno}"
        cause = cause or one_line(error)
        if "malformed node or string" in cause:
            cause = "The value is not a Python literal. Put text in quotes, and @ before a class"
        raise JobError(f"{source}: {cause.rstrip('.')}.{_close_match(cause)}") from error


def _close_match(cause: str) -> str:
    """A suggestion for the configurable or parameter that gin's message says it does not know."""
    registry = gin.config._REGISTRY  # Gin has no public list of what is registered.
    if found := re.search(r"'(.*)' doesn't have a parameter named '(.*)'", cause):
        target = registry.get_match(found[1]).wrapped
        return suggestion(found[2], inspect.signature(target).parameters)
    if found := re.search(r"No configurable matching (?:reference )?'@?(?:.*/)?([\w.]*)", cause):
        full_names = [name for name, _ in registry.items()]
        depth = found[1].count(".") + 1
        return suggestion(found[1], [".".join(name.split(".")[-depth:]) for name in full_names])
    return ""
