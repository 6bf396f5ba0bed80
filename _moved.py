"""Keeps all that `_moved.toml` lists importable, for programs, gin files and checkpoints."""

import functools
import importlib
import sys
import tomllib
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

_ROOT = "drivetrain."


@functools.cache
def _table() -> dict[str, str]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {_ROOT + old: new for old, new in entries.items()}


def current_name(module: str) -> str:
    """The full name that a module of any release has today."""
    return _ROOT + _table()[module] if module.startswith(_ROOT) and module in _table() else module


def _renamed(module: ModuleType, name: str) -> object:
    for old, new in _table().items():
        old_home, _, old_name = old.partition(":")
        if old_name == name and current_name(old_home) == module.__name__:
            home, _, new_name = new.rpartition(":")
            return getattr(importlib.import_module(_ROOT + home) if home else module, new_name)
    raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")


def serve_old_names(name: str) -> None:
    """Lets the module of this name answer to those that the table lists for it."""
    vars(sys.modules[name])["__getattr__"] = functools.partial(_renamed, sys.modules[name])


class Importer:
    """For `sys.meta_path`. An old path gives the new module, which then answers to old names."""

    def find_spec(self, name: str, *search: object) -> ModuleSpec | None:
        return None if current_name(name) == name else ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default will do, since `exec_module` replaces it."""

    def exec_module(self, blank: ModuleType) -> None:
        sys.modules[blank.__name__] = importlib.import_module(current_name(blank.__name__))
        serve_old_names(current_name(blank.__name__))
