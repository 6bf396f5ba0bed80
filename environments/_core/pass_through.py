"""What wrappers and the adapter of foreign environments have in common."""

import inspect
from typing import Any

import numpy as np

from ...specs import Nest, as_array_specs
from ...trajectories import StepType, TimeStep
from ..py_environment import PyEnvironment

_BANDITS = {"BanditPyEnvironment", "BanditTFEnvironment"}


class ForwardsAttributes:
    """Looks up the public attributes that it lacks on `self._env`."""

    _env: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return getattr(self._env, name)


class PassThrough(PyEnvironment, ForwardsAttributes):
    """Hands its calls to `self._env`."""

    @property
    def batched(self) -> bool:
        batched = getattr(self._env, "batched", False)
        if inspect.ismethod(batched):  # As TF-Agents' bandits have it.
            return bool(batched())
        return bool(batched) and not callable(batched)  # A mock makes up any attribute.

    @property
    def batch_size(self) -> int | None:
        return int(self._env.batch_size) if self.batched else None

    def observation_spec(self) -> Nest:
        return as_array_specs(self._env.time_step_spec().observation)

    def action_spec(self) -> Nest:
        return as_array_specs(self._env.action_spec())

    def reward_spec(self) -> Nest:
        return as_array_specs(self._env.time_step_spec().reward)

    def _reset(self) -> TimeStep:
        time_step: TimeStep = self._env.reset()
        return time_step

    def _step(self, action: Nest) -> TimeStep:
        time_step: TimeStep = self._env.step(action)
        return time_step

    def get_info(self) -> Nest:
        return self._env.get_info()

    def seed(self, seed: int) -> Any:
        return self._env.seed(seed)

    def render(self, mode: str = "rgb_array") -> Any:
        return self._env.render(mode)

    def close(self) -> None:
        self._env.close()


class ForeignPyEnvironment(PassThrough):
    """Gives such an environment, one from TF-Agents for instance, the guarantees of ours."""

    def __init__(self, env: Any) -> None:
        super().__init__(handle_auto_reset=True)
        self._env, self._is_bandit = env, is_bandit(env)

    def _reset(self) -> TimeStep:
        current = self._current_time_step
        if self._is_bandit and current is not None and np.all(current.is_last()):
            # A bandit's LAST holds the next round's context, which a reset would throw away.
            return current._replace(step_type=np.full_like(current.step_type, StepType.FIRST))
        return super()._reset()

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


def is_bandit(env: Any) -> bool:
    """Whether one of TF-Agents' bandits lies within: those give LAST after LAST, never FIRST."""
    if env is None:
        return False
    if any(kind.__name__ in _BANDITS for kind in type(env).__mro__):
        return True
    return is_bandit(getattr(env, "__dict__", {}).get("_env"))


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
