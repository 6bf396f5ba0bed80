"""What wrappers and the adapter of foreign environments have in common."""

from typing import Any

from ..specs.array_spec import as_array_specs
from ..specs.nest import Nest
from ..trajectories.time_step import TimeStep
from .py_environment import PyEnvironment


class PassThrough(PyEnvironment):
    """Hands its calls, and lookups of public attributes, to `self._env`."""

    _env: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return getattr(self._env, name)

    @property
    def batched(self) -> bool:
        return bool(getattr(self._env, "batched", False))

    @property
    def batch_size(self) -> int | None:
        return int(self._env.batch_size) if getattr(self._env, "batched", False) else None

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
