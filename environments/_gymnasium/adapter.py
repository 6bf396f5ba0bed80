"""One Gymnasium environment as a `PyEnvironment`."""

import operator
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from ...specs import ArraySpec, Nest, conforming, nest
from ...trajectories import TimeStep
from .._core.fixed_specs import FixedSpecs
from .spaces import spec_from_space
from .stepper import GymnasiumStepper


class GymnasiumEnvironment(FixedSpecs):
    """Translates Gymnasium's two end flags to step types and discounts.

    A `reward_space` on the environment, as in multi-objective tasks, gives vector rewards. Unknown
    attributes are looked up on the environment.

    Gymnasium has no snapshots, so `get_state` holds how the episode was seeded and its actions so
    far, and `set_state` plays them again.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], seed: int | None = None) -> None:
        super().__init__(handle_auto_reset=False)
        self._env = env
        self._observation_spec = spec_from_space(env.observation_space, "observation")
        self._action_spec = spec_from_space(env.action_space, "action")
        if (reward_space := _reward_space(env)) is not None:
            rewards = spec_from_space(reward_space, "reward")
            self._reward_spec = nest.map_structure(
                lambda spec: ArraySpec(spec.shape, np.float32, spec.name), rewards
            )
        self._stepper = GymnasiumStepper(env, self.time_step_spec(), self._action_spec)
        if seed is not None:
            self.seed(seed)

    @property
    def gym(self) -> gymnasium.Env[Any, Any]:
        """The Gymnasium environment."""
        return self._env

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._env.get_wrapper_attr(name)

    @conforming
    def _reset(self) -> TimeStep:
        return self._stepper.reset()

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        return self._stepper.step(action)

    def step_function(self) -> Callable[[Nest], TimeStep]:
        unchanged = type(self) is GymnasiumEnvironment and not {"step", "reset"} & set(vars(self))
        return self._stepper.step if unchanged else self.step

    @property
    def _current_time_step(self) -> TimeStep | None:
        return self._stepper.time_step

    @_current_time_step.setter
    def _current_time_step(self, time_step: TimeStep | None) -> None:
        self._stepper.time_step = time_step

    def get_info(self) -> Nest:
        return self._stepper.info

    def seed(self, seed: int) -> None:
        """Seeds the next reset; later episodes go on from the same generator."""
        self._stepper.next_seed = operator.index(seed)  # Gymnasium refuses NumPy's integers.

    def render(self, mode: str = "rgb_array") -> Any:
        check_render_mode(self._env.render_mode, mode)
        return self._env.render()

    @conforming
    def get_state(self) -> Nest:
        return self._stepper.get_state()

    def set_state(self, state: Nest) -> None:
        self._stepper.set_state(state)

    def close(self) -> None:
        self._env.close()


def _reward_space(env: Any) -> Any:
    """The outermost `reward_space`, unless a wrapper outside it is known to give a scalar."""
    while isinstance(env, gymnasium.Wrapper) and not hasattr(env, "reward_space"):
        if any(base.__name__ == "LinearReward" for base in type(env).__mro__):  # MO-Gymnasium's.
            return None
        env = env.env
    return env.get_wrapper_attr("reward_space") if env.has_wrapper_attr("reward_space") else None


def check_render_mode(fixed: str | None, wanted: str) -> None:
    """Refuses any mode but the one that an environment was made with."""
    if fixed != wanted:
        raise ValueError(
            f"Gymnasium fixes the render mode on creation, and this one's is {fixed!r}. "
            f"Load it with render_mode={wanted!r}."
        )
