"""Registration with gin, and the tables that gin shows only as text, without objects."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self, TypeVar, cast

import gin

T = TypeVar("T")
Table = dict[tuple[str, str], dict[str, Any]]
"""Arguments, by their scope and their configurable's full name."""

BINDINGS: Table = gin.config._CONFIG
CALLS: Table = gin.config._OPERATIVE_CONFIG  # With defaults, and less what the caller passed.
REGISTRY = gin.config._REGISTRY
_ALL_PARSED: tuple[Any, ...] = BINDINGS, CALLS, gin.config._IMPORTS, gin.config._SINGLETONS


def configurable(target: T) -> T:
    """Lets gin bind the arguments of a class or function as `drivetrain.<name>.<argument>`."""
    return cast(T, gin.configurable(module="drivetrain")(target))


def configurable_as(name: str) -> Callable[[T], T]:
    """The same under another name: a second `load` would make gin's `load.x` ambiguous."""
    return cast(Callable[[T], T], gin.configurable(name, module="drivetrain"))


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


def given_by_gin(selector: str) -> set[str]:
    """In a call of a configurable, the parameters that its caller did not pass.

    Gin adds each call's to those of earlier calls, so this has the next call replace them.
    """
    key = gin.current_scope_str(), selector
    CALLS[key] = _LatestCall(CALLS[key])
    return set(CALLS[key])


class _LatestCall(dict[str, Any]):
    def update(self, *arguments: Any, **keywords: Any) -> None:
        self.clear()
        super().update(*arguments, **keywords)


class RemembersArguments:
    """A class whose instances a run can write down, as the call that made them.

    Attributes:
        gin_scope: The scope of that call.
    """

    gin_scope: str
    _call: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        made = super().__new__(cls)
        made._call, made.gin_scope = (arguments, keywords), gin.current_scope_str()
        return made

    def passed_arguments(self) -> dict[str, Any]:
        """What the caller passed, by name, without what gin added."""
        arguments, keywords = self._call
        makers = (vars(cls)["__init__"] for cls in type(self).__mro__ if "__init__" in vars(cls))
        for maker in makers:  # A subclass may hand its *arguments on.
            _, *parameters = inspect.signature(maker).parameters.values()
            names = [x.name for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD]
            if len(names) >= len(arguments):
                break
        passed = dict(zip(names, arguments, strict=False)) | keywords
        return {name: passed[name] for name in [*names, *passed] if name in passed}


class OwnBindings:
    """While it is entered, gin has bindings that no other code sees, and none of the others."""

    def __init__(self) -> None:
        self._aside: list[Any] = [()] * len(_ALL_PARSED)

    def _swap(self) -> None:
        present = [table.copy() for table in _ALL_PARSED]
        for table, contents in zip(_ALL_PARSED, self._aside, strict=True):
            table.clear()
            table.update(contents)
        self._aside = present

    def __enter__(self) -> None:
        self._swap()
        self._leaving = contextlib.ExitStack()
        self._leaving.callback(self._swap)
        self._leaving.enter_context(gin.unlock_config())
        self._leaving.enter_context(gin.config_scope(None))

    def __exit__(self, *exception: object) -> None:
        self._leaving.close()
