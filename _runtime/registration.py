"""Registration with gin, and the tables that gin shows only as text, without objects."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar, cast

import gin

T = TypeVar("T")
Table = dict[tuple[str, str], dict[str, Any]]
"""Arguments, by their scope and their configurable's full name."""

BINDINGS: Table = gin.config._CONFIG
CALLS: Table = gin.config._OPERATIVE_CONFIG  # With defaults, and less what the caller passed.
REGISTRY = gin.config._REGISTRY


def configurable(target: T) -> T:
    """Lets gin bind the arguments of a class or function as `drivetrain.<name>.<argument>`."""
    return cast(T, gin.configurable(module="drivetrain")(target))


class Entry(NamedTuple):
    """One argument in a table."""

    scope: str
    selector: str
    name: str
    value: Any

    @property
    def key(self) -> str:
        return f"{self.scope}/{self.selector}.{self.name}".lstrip("/")


def entries(table: Table) -> list[Entry]:
    """All its arguments."""
    return [Entry(*key, *item) for key, arguments in table.items() for item in arguments.items()]


def parameters_of(selector: str) -> Mapping[str, inspect.Parameter]:
    """Those of a configurable; none for a built-in callable that has no signature."""
    try:
        return inspect.signature(REGISTRY.get_match(selector).wrapped).parameters
    except ValueError:
        return {}
