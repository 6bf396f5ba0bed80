"""The observers that users attach to a job."""

import contextlib
import importlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from ...observers import _plugins
from ...observers._plugins import Observer, blaming
from ...policies.py_policy import PyPolicy
from ...recordings.recorder import Recorder
from ...specs import Nest
from ...trajectories import Trajectory
from ..errors import JobError, blamed_on, one_line, suggestion

Source = str | Callable[..., Any]
"""An observer, something that makes one, or the name of either; see `_plugins`."""


def recorder(root_dir: Path, data_spec: Trajectory) -> Observer:
    """The plugin that records every episode in a job's folder."""
    return Recorder(root_dir / "recording", data_spec)


def resolve(sources: Sequence[Source]) -> list[Callable[..., Any]]:
    """Looks up the names among `sources`."""
    if not isinstance(sources, list | tuple):
        raise JobError(f"Observers come in a list, such as ['recorder']; got {sources!r}.")
    return [source if callable(source) else _find(str(source)) for source in sources]


def _find(name: str) -> Callable[..., Any]:
    try:
        return _plugins.find(name)
    except LookupError as error:
        module, _, wanted = name.rpartition(":")
        choices = dir(importlib.import_module(module)) if module else sorted(_plugins.installed())
        hint = suggestion(wanted, choices) or f" The choices are {', '.join(choices)}."
        raise JobError(f"There is no observer {name!r}.{hint}") from error
    except (ImportError, TypeError) as error:
        raise JobError(f"Cannot load the observer {name!r}: {one_line(error)}") from error


def refuse_return_metrics(sources: Sequence[Callable[..., Any]], wrapper: str) -> None:
    """Raises if a bundled metric would log returns in the units of this training-only wrapper."""
    for source in (getattr(x, "func", x) for x in sources):
        if getattr(source, "_reports_returns", False) is True:
            raise JobError(
                f"The observer {_plugins.name_of(source)} would log returns in the units of "
                f"{wrapper}, which only serves training. Leave the observer out: mean_return "
                "already has the score.",
                "observers",
            )


class JobObservers:
    """Builds a job's observers, gathers their metrics and state, and closes them on exit.

    Args:
        sources: The results of `resolve`, for the driver's three lists of observers.
        policy: The policy that collects.
        root_dir: Where the job writes.
        seed: For observers that take one.
        resumes: Whether `set_state` is to follow. If the job fails before that, errors from closing
            the observers are not reported.

    Attributes:
        lists: The driver's `observers`, `transition_observers` and `info_observers`.
    """

    def __init__(
        self,
        sources: Sequence[Sequence[Callable[..., Any]]],
        policy: PyPolicy,
        root_dir: Path,
        seed: int,
        *,
        resumes: bool = False,
    ) -> None:
        self._awaits_state = resumes
        context = {"root_dir": root_dir, "data_spec": policy.trajectory_spec, "seed": seed}
        self._named: dict[str, Any] = {}
        with contextlib.ExitStack() as closing:
            self.lists = [[self._add(one, context, closing) for one in some] for some in sources]
            self._closing = closing.pop_all()

    def _add(
        self, source: Callable[..., Any], context: Mapping[str, Any], closing: contextlib.ExitStack
    ) -> Observer:
        with blamed_on(f"Cannot build the observer {_plugins.name_of(source)}"):
            observer = _plugins.build(source, context)
            name = _plugins.name_of(observer)
            if hasattr(observer, "close"):
                closing.callback(blaming(name)(observer.close))
            _plugins.observed_kind(observer)
            if hasattr(observer, "get_state") != hasattr(observer, "set_state"):
                raise TypeError("It needs both get_state and set_state, or neither.")
        self._named[f"{name}_{len(self._named)}" if name in self._named else name] = observer
        return observer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._closing.close()
        except Exception as later:
            if error is None:
                raise
            if not self._awaits_state:
                warnings.warn(f"Closing failed too: {one_line(later)}", stacklevel=2)

    def metrics(self) -> dict[str, float]:
        """Every observer's metrics. A second observer of one name gets its position appended."""
        metrics: dict[str, float] = {}
        for name, observer in self._named.items():
            with blaming(name):
                metrics |= _plugins.metrics_of(observer, name)
        return metrics

    def get_state(self) -> Nest:
        """The state of each observer that has one."""
        stateful = {name: x for name, x in self._named.items() if hasattr(x, "get_state")}
        return {name: blaming(name)(observer.get_state)() for name, observer in stateful.items()}

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        self._awaits_state = False
        for name, own in state.items():
            with blaming(name):
                self._named[name].set_state(own)
