"""Finds observers by name, and the optional parts of an observer.

Any callable is an observer. It may also have:

    observes                  "trajectories" (the default), "transitions" or "infos"
    close()                   called once when the job ends, even if it failed
    get_state(), set_state()  a nest of arrays, for checkpoints
    metrics()                 a dict of numbers, which the job logs
    name                      what logs and errors call it
"""

import contextlib
import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import metadata
from typing import Any, cast

import numpy as np

from ._isolation import needs_copy, own_copy

ENTRY_POINT_GROUP = "drivetrain.observers"
KINDS = "trajectories", "transitions", "infos"

Observer = Callable[[Any], object]


def installed() -> dict[str, metadata.EntryPoint]:
    """The entry points of all installed packages' observers, ours included, by name."""
    return {entry.name: entry for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)}


def find(name: str) -> Callable[..., Any]:
    """What `module:name`, or the name of an entry point, stands for.

    Raises:
        LookupError: If there is no such thing.
    """
    module, _, attribute = name.rpartition(":")
    if module:
        found = getattr(importlib.import_module(module), attribute, None)
    else:
        found = entry.load() if (entry := installed().get(name)) else None
    if found is None:
        raise LookupError(f"There is no observer {name!r}.")
    if not callable(found):
        raise TypeError(f"The observer {name!r} must be callable, got {type(found).__name__}.")
    return cast(Observer, found)


def build(source: Callable[..., Any], context: Mapping[str, Any]) -> Observer:
    """`source` itself if it is an observer, and otherwise the observer that it makes.

    A class is a maker of observers, and so is a function whose first parameter is not for a step:
    it has none, or it is keyword-only or named in `context`. A maker is given those entries of
    `context` that it has parameters for.
    """
    if not (inspect.isclass(source) or inspect.isfunction(source)):
        return source
    parameters = inspect.signature(source).parameters
    first = next(iter(parameters.values()), None)
    takes_step = first and first.name not in context and first.kind != first.KEYWORD_ONLY
    if takes_step and not inspect.isclass(source):
        return source
    observer: Any = source(**{key: context[key] for key in parameters if key in context})
    if not callable(observer):
        raise TypeError(f"{name_of(source)} must give a callable, got {type(observer).__name__}.")
    return cast(Observer, observer)


def name_of(observer: object) -> str:
    """What logs and errors call an observer."""
    names = getattr(observer, "name", None), getattr(observer, "__name__", None)
    return next((name for name in names if isinstance(name, str)), type(observer).__name__)


@contextlib.contextmanager
def blaming(name: str, advice: str = "") -> Iterator[None]:
    """Names an observer in any error raised within."""
    try:
        yield
    except Exception as error:
        error.add_note(f"Raised by the observer {name}.{advice}")
        raise


def notify(observers: Sequence[Observer], step: object, advice: str = "") -> None:
    """Calls each observer with a step, which none can change for the others."""
    try:
        for observer in observers:
            observer(own_copy(step) if needs_copy(observer) else step)
    except Exception:
        with blaming(name_of(observer), advice):
            raise


def observed_kind(observer: Observer) -> str:
    """Which of `KINDS` an observer asks for."""
    kind = getattr(observer, "observes", None)
    if not isinstance(kind, str):
        return "trajectories"
    if kind not in KINDS:
        raise ValueError(f"{name_of(observer)} observes {kind!r}; expected one of {KINDS}.")
    return kind


def observing(kind: str, observers: Sequence[Observer]) -> list[Observer]:
    """Those that ask for one of `KINDS`."""
    return [observer for observer in observers if observed_kind(observer) == kind]


def checked_observers(name: str, observers: Sequence[Observer] | None) -> list[Observer]:
    """A driver's argument as a list, if it holds only callables."""
    if callable(observers):
        raise TypeError(f"{name} must be a list of callables: put {observers!r} in a list.")
    listed = list(observers or ())
    for index, observer in enumerate(listed):
        if not callable(observer):
            raise TypeError(f"{name}[{index}] must be callable, got {observer!r}.")
    return listed


def metrics_of(observer: Any, name: str | None = None) -> dict[str, float]:
    """An observer's `metrics()` as `name/key`, or the `result()` of a named metric as `name`."""
    name = name or name_of(observer)
    if hasattr(observer, "metrics"):
        return {f"{name}/{key}": float(value) for key, value in observer.metrics().items()}
    if hasattr(observer, "result") and hasattr(observer, "name"):
        result = np.asarray(observer.result())
        return {name: float(result.sum())} if result.dtype.kind in "biuf" else {}
    return {}
