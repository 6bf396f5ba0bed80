"""The callbacks that users attach to a job."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...specs import Nest
from ..errors import JobError, blamed_on

Callback = Callable[[dict[str, Any]], object]


class JobCallbacks:
    """Calls the callbacks after each evaluation, and saves their state. Classes are built first."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        if not isinstance(callbacks, list | tuple) or not all(map(callable, callbacks)):
            advice = "callbacks must be a list of callables, such as [StopAtReturn(475)]"
            raise JobError(f"{advice}; got {callbacks!r}.", "callbacks")
        self._named: dict[str, Any] = {}
        for given in callbacks:
            name = getattr(given, "__name__", type(given).__name__)
            with blamed_on(f"Cannot build the callback {name}"):
                callback: Any = given() if inspect.isclass(given) else given
                if hasattr(callback, "get_state") != hasattr(callback, "set_state"):
                    raise TypeError("It needs both get_state and set_state, or neither.")
            getattr(callback, "reset", lambda: None)()
            self._named[f"{name}_{len(self._named)}" if name in self._named else name] = callback

    def __call__(self, metrics: Mapping[str, float]) -> str | None:
        """Calls every callback. Returns the name of the first that ends the job, if any."""
        ending = [name for name, callback in self._named.items() if callback(dict(metrics))]
        return next(iter(ending), None)

    def get_state(self) -> Nest:
        """The state of each callback that has one."""
        return {name: x.get_state() for name, x in self._named.items() if hasattr(x, "get_state")}

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`, which may be from other callbacks."""
        for name, callback in self._named.items():
            if name in state and hasattr(callback, "set_state"):
                callback.set_state(state[name])
