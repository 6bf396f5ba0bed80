"""Our environments behind dm_env's interface."""

import dm_env
import numpy as np
from dm_env import specs

from ...specs import ArraySpec, BoundedArraySpec, Nest, as_array_specs, conformer, nest
from ...trajectories import TimeStep
from .._core.pass_through import ForwardsAttributes
from ..py_environment import PyEnvironment


class ExportedDmEnv(dm_env.Environment, ForwardsAttributes):  # type: ignore[misc]
    """An unbatched `PyEnvironment` as a dm_env one. Unknown attributes are looked up on it."""

    def __init__(self, env: PyEnvironment) -> None:
        self._env = env
        self._action = conformer(as_array_specs(env.action_spec()), "action")
        self._running = False

    def observation_spec(self) -> Nest:
        return _their_specs(self._env.time_step_spec().observation)

    def action_spec(self) -> Nest:
        return _their_specs(self._env.action_spec())

    def reward_spec(self) -> Nest:
        return _their_specs(self._env.time_step_spec().reward)

    def discount_spec(self) -> Nest:
        return _their_specs(self._env.time_step_spec().discount)

    def reset(self) -> dm_env.TimeStep:
        return self._translate(self._env.reset())

    def step(self, action: Nest) -> dm_env.TimeStep:
        if not self._running:
            return self.reset()
        return self._translate(self._env.step(self._action(action)))

    def _translate(self, time_step: TimeStep) -> dm_env.TimeStep:
        self._running = not time_step.is_last()
        step_type, reward, discount, observation = nest.copy(time_step)
        if time_step.is_first():
            return dm_env.restart(observation)
        return dm_env.TimeStep(dm_env.StepType(step_type), reward, discount, observation)

    def close(self) -> None:
        self._env.close()


def _their_specs(ours: Nest) -> Nest:
    return nest.map_structure(_their_spec, as_array_specs(ours))


def _their_spec(spec: ArraySpec) -> specs.Array:
    if not isinstance(spec, BoundedArraySpec):
        return specs.Array(spec.shape, spec.dtype, spec.name)
    is_choice = spec.shape == () and spec.dtype.kind in "iu" and spec.minimum == 0
    if is_choice and not np.min_scalar_type(int(spec.maximum)) > spec.dtype:  # dm_env's own limit.
        return specs.DiscreteArray(int(spec.maximum) + 1, spec.dtype, spec.name)
    return specs.BoundedArray(spec.shape, spec.dtype, spec.minimum, spec.maximum, spec.name)
