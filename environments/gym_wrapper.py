"""TF-Agents' `GymWrapper`, as a layer over the adapter of `suite_gymnasium`."""

import functools
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any
from unittest import mock

import gymnasium
import numpy as np

from .._runtime.arguments import checked_number
from ..specs import BoundedArraySpec, Leaf, Nest, conformer, conforming
from ..specs.conform import Conformer
from ..trajectories import TimeStep
from . import suite_gymnasium
from ._gymnasium.adapter import check_render_mode
from ._gymnasium.old_gym import modern_space
from ._gymnasium.spaces import spec_from_space
from .wrappers.row_wrapper import RowWrapper

__all__ = ["GymWrapper", "spec_from_gym_space"]

_DTYPES = {"Discrete": np.int64, "MultiDiscrete": np.int32, "MultiBinary": np.int32}


def spec_from_gym_space(
    space: Any,
    dtype_map: Mapping[type, Any] | None = None,
    simplify_box_bounds: bool = True,
    name: str | None = None,
) -> Nest:
    """The specs of a space of Gymnasium or the old Gym, with TF-Agents' dtypes and names.

    Args:
        space: `Dict` becomes an `OrderedDict`, and `Tuple` a tuple.
        dtype_map: A dtype for each class of space. By default `Discrete` is int64, a `Box` keeps
            its own, and the others are int32.
        simplify_box_bounds: Whether bounds that are the same for all elements become scalars.
        name: The spec's name, and the start of those inside it.
    """

    def part(inner: Any, label: str) -> Nest:
        path = f"{name}/{label}" if name else label
        return spec_from_gym_space(inner, dtype_map, simplify_box_bounds, path)

    parts = getattr(space, "spaces", None)
    if isinstance(parts, Mapping):
        return OrderedDict((key, part(inner, key)) for key, inner in parts.items())
    if isinstance(parts, tuple | list):
        return tuple(part(inner, f"tuple_{index}") for index, inner in enumerate(parts))
    space = modern_space(space, name or "space")
    spec, kind = spec_from_space(space, name or "space"), type(space).__name__
    dtypes = _DTYPES | {cls.__name__: dtype for cls, dtype in (dtype_map or {}).items()}
    dtype = np.dtype(dtypes.get(kind, spec.dtype))
    bounds = [spec.minimum, spec.maximum]
    if kind == "Box":  # Its own bounds may be infinite, which fits any dtype.
        bounds = [space.low, space.high]
    if (simplify_box_bounds or kind != "Box") and all(len(np.unique(x)) == 1 for x in bounds):
        bounds = [x.flat[0] for x in bounds]
    return BoundedArraySpec(spec.shape, dtype, bounds[0], bounds[1], name)


class GymWrapper(RowWrapper):
    """One environment of Gymnasium or the old Gym.

    Args:
        gym_env: The environment.
        discount: That of every step but a FIRST or a termination.
        spec_dtype_map: The `dtype_map` of `spec_from_gym_space`.
        match_obs_space_dtype: Makes no difference: observations always match their spec.
        auto_reset: Must be true, since a step after LAST always starts an episode.
        simplify_box_bounds: See `spec_from_gym_space`.
        render_kwargs: Arguments for the environment's `render`.
    """

    def __init__(
        self,
        gym_env: Any,
        discount: float = 1.0,
        spec_dtype_map: Mapping[type, Any] | None = None,
        match_obs_space_dtype: bool = True,
        auto_reset: bool = True,
        simplify_box_bounds: bool = True,
        render_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        if not auto_reset:
            raise ValueError(
                "auto_reset=False is not supported: a step after LAST always starts an episode. "
                "To play on after a lost life, give the environment a wrapper whose reset does."
            )
        super().__init__(suite_gymnasium.wrap(gym_env, seed=None))
        if self.batched:
            raise TypeError("GymWrapper takes one environment. suite_gymnasium.wrap takes a batch.")
        self._discount = np.float32(checked_number("discount", discount, 0, 1))
        self._render_kwargs = dict(render_kwargs or {})
        self._observation_spec, self._action_spec = (
            spec_from_gym_space(space, spec_dtype_map, simplify_box_bounds, name)
            for space, name in (
                (gym_env.observation_space, "observation"),
                (gym_env.action_space, "action"),
            )
        )

    @property
    def gym(self) -> Any:
        """The environment that the constructor was given."""
        adapter: Any = self._env
        return getattr(adapter, "_old", adapter.gym)

    def observation_spec(self) -> Nest:
        return self._observation_spec

    def action_spec(self) -> Nest:
        return self._action_spec

    @conforming
    def _move(self, action: Nest, rows: Leaf) -> TimeStep:
        if getattr(self._action_spec, "shape", None) == () and np.shape(action) == (1,):
            action = np.asarray(action)[0]  # As a policy for a batch of one gives it.
        return self._env.step(action)

    @conforming
    def _observe(self, time_step: TimeStep, rows: Leaf) -> TimeStep:
        step_type, reward, discount, observation = time_step
        discount = discount if time_step.is_first() else discount * self._discount
        return TimeStep(step_type, reward, discount, self._conform_observation(observation))

    @functools.cached_property
    def _conform_observation(self) -> Conformer:
        return conformer(self._observation_spec, "observation")

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_conform_observation"}

    def render(self, mode: str = "rgb_array") -> Any:
        """Draws in any mode that the environment has, unless it was made with a fixed one."""
        env, arguments = self.gym, self._render_kwargs
        if not isinstance(env, gymnasium.Env):
            is_fixed = getattr(env, "render_mode", None) == mode
            return env.render(**arguments) if is_fixed else env.render(mode, **arguments)
        if env.render_mode is None and mode in env.metadata.get("render_modes", ()):
            with mock.patch.object(env.unwrapped, "render_mode", mode):
                return env.render(**arguments)
        check_render_mode(env.render_mode, mode)
        return env.render(**arguments)
