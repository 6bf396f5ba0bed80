"""The base class of environments that are built around another."""

from typing import Any

from ..specs.array_spec import as_array_specs
from ..specs.configurable import configurable
from ..specs.nest import Array, Nest
from ..trajectories.time_step import TimeStep
from .foreign import as_py_environment
from .py_environment import PyEnvironment


@configurable
class PyEnvironmentBaseWrapper(PyEnvironment):
    """Passes everything, public attributes included, to the environment in `self._env`.

    Subclasses override what they change: `_step`, `_reset`, a spec. One that changes stepping or
    resetting no longer offers `step_rows` and `reset_rows`, which would bypass its code.

    Args:
        env: One of our environments or one of TF-Agents'. Closing the wrapper closes it.
        handle_auto_reset: Whether a step after LAST calls `_reset` rather than `_step`.
    """

    def __init__(self, env: Any, handle_auto_reset: bool = True) -> None:
        super().__init__(handle_auto_reset)
        self._env = as_py_environment(env)
        self._wrapped_env = env

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return getattr(self._env, name)

    def wrapped_env(self) -> Any:
        """The environment that the constructor was given."""
        return self._wrapped_env

    @property
    def batched(self) -> bool:
        return self._env.batched

    @property
    def batch_size(self) -> int | None:
        return self._env.batch_size

    def observation_spec(self) -> Nest:
        return as_array_specs(self._env.time_step_spec().observation)

    def action_spec(self) -> Nest:
        return as_array_specs(self._env.action_spec())

    def reward_spec(self) -> Nest:
        return as_array_specs(self._env.time_step_spec().reward)

    def _reset(self) -> TimeStep:
        return self._env.reset()

    def _step(self, action: Nest) -> TimeStep:
        return self._env.step(action)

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

    def get_info(self) -> Nest:
        return self._env.get_info()

    def seed(self, seed: int) -> Any:
        return self._env.seed(seed)

    def render(self, mode: str = "rgb_array") -> Any:
        return self._env.render(mode)

    def get_state(self) -> Nest:
        return self._env.snapshot()

    def set_state(self, state: Nest) -> None:
        self._env.restore(state)

    def close(self) -> None:
        self._env.close()
