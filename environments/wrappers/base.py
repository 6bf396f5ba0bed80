"""The base class of environments that are built around another."""

from typing import Any

from ..._runtime import configurable
from ...specs import Array, Nest
from ...trajectories import TimeStep
from .._core.pass_through import PassThrough, as_py_environment
from ..py_environment import PyEnvironment


@configurable
class PyEnvironmentBaseWrapper(PassThrough):
    """Passes everything, public attributes included, to the environment in `self._env`.

    Subclasses override what they change: `_step`, `_reset`, a spec. One that changes stepping or
    resetting no longer offers `step_rows` and `reset_rows`, which would bypass its code.

    Args:
        env: One of our environments or one of TF-Agents'. Closing the wrapper closes it.
        handle_auto_reset: Whether a step after LAST calls `_reset` rather than `_step`.
    """

    def __init__(self, env: Any, handle_auto_reset: bool = True) -> None:
        super().__init__(handle_auto_reset)
        self._env: PyEnvironment = as_py_environment(env)
        self._wrapped_env = env

    def wrapped_env(self) -> Any:
        """The environment that the constructor was given."""
        return self._wrapped_env

    @property
    def can_step_rows(self) -> bool:
        return self._env.can_step_rows and self._rows_follow("step_rows")

    @property
    def can_reset_rows(self) -> bool:
        return self._env.can_reset_rows and self._rows_follow("reset_rows")

    def _rows_follow(self, method: str) -> bool:
        """Whether no subclass has changed stepping or resetting since `method` was defined."""
        for cls in type(self).__mro__:
            if method in vars(cls):
                break
            if {"step", "_step", "reset", "_reset"} & set(vars(cls)):
                return False
        return True

    def step_rows(self, action: Nest, rows: Array) -> TimeStep:
        if not self.can_step_rows:
            return super().step_rows(action, rows)
        self._current_time_step = self._env.step_rows(action, rows)
        return self._current_time_step

    def reset_rows(self, rows: Array) -> TimeStep:
        if not self.can_reset_rows:
            return super().reset_rows(rows)
        self._current_time_step = self._env.reset_rows(rows)
        return self._current_time_step

    def get_state(self) -> Nest:
        return self._env.snapshot()

    def set_state(self, state: Nest) -> None:
        self._env.restore(state)
