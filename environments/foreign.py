"""Environments that have the methods of `PyEnvironment` but not its base class."""

from typing import Any

from ..specs.nest import Nest
from ..trajectories.time_step import TimeStep
from .pass_through import PassThrough
from .py_environment import PyEnvironment


class ForeignPyEnvironment(PassThrough):
    """Gives such an environment, one from TF-Agents for instance, the guarantees of ours."""

    def __init__(self, env: Any) -> None:
        super().__init__(handle_auto_reset=True)
        self._env = env

    def continue_from(self, time_step: TimeStep) -> None:
        """Takes note of a time step that the caller got from the inner environment directly."""
        self._current_time_step = self._time_step_guard.conform(time_step)

    def get_info(self) -> Nest:
        try:
            return self._env.get_info()
        except NotImplementedError:
            return {}

    def get_state(self) -> Nest:
        return self._env.get_state()

    def set_state(self, state: Nest) -> None:
        self._env.set_state(state)


def as_py_environment(env: Any) -> PyEnvironment:
    """`env` itself if it is a `PyEnvironment`, or else a `ForeignPyEnvironment` around it."""
    if isinstance(env, PyEnvironment):
        return env
    if not all(hasattr(env, name) for name in ("time_step_spec", "action_spec", "reset", "step")):
        raise TypeError(
            f"Expected a PyEnvironment, got {type(env).__name__}. "
            "Wrap a Gymnasium environment with suite_gymnasium.wrap, "
            "and a dm_env one with suite_dm_env.wrap."
        )
    return ForeignPyEnvironment(env)
