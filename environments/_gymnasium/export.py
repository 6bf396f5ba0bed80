"""Our environments behind Gymnasium's interfaces."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ...specs import Array, ArraySpec, Nest, as_array_specs, conformer, nest
from ...trajectories import TimeStep
from .._core.infos import copy_info
from .._core.rows import check_row_mask
from ..py_environment import PyEnvironment
from .spaces import space_from_spec


class _Exported:
    """What exporting one environment and exporting a batch have in common."""

    def __init__(self, env: PyEnvironment, render_mode: str | None) -> None:
        self._env, self.render_mode = env, render_mode
        spec, self._action_spec = as_array_specs((env.time_step_spec(), env.action_spec()))
        self._observation_space = space_from_spec(spec.observation, "observation")
        self._action_space = space_from_spec(self._action_spec, "action", is_action=True)
        if not (env.batched or (isinstance(spec.reward, ArraySpec) and spec.reward.shape == ())):
            self.reward_space = space_from_spec(spec.reward, "reward")
        self._action = conformer(self._action_spec, "action", batch_size=env.batch_size)

    def _observe(self, time_step: TimeStep) -> tuple[Nest, dict[str, Any]]:
        info = copy_info(self._env.get_info())
        info = dict(info) if isinstance(info, Mapping) else {"info": info}
        return _element(self._observation_space, time_step.observation), info

    def _step(self, action: Nest) -> tuple[Nest, Nest, Any, Any, dict[str, Any]]:
        time_step = self._env.step(self._action(_shaped_like(self._action_spec, action)))
        observation, info = self._observe(time_step)
        info["discount"] = time_step.discount.copy()  # The two flags cannot carry a fraction.
        over, nothing_follows = time_step.is_last(), time_step.discount == 0
        reward = nest.copy(time_step.reward)
        return observation, reward, over & nothing_follows, over & ~nothing_follows, info


class ExportedEnv(_Exported, gymnasium.Env[Any, Any]):
    """An unbatched `PyEnvironment` as a Gymnasium environment."""

    def __init__(self, env: PyEnvironment, render_mode: str | None) -> None:
        super().__init__(env, render_mode)
        self.observation_space, self.action_space = self._observation_space, self._action_space
        self.metadata = {"render_modes": [render_mode] if render_mode else []}
        self._running = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        _refuse_options(options or {})
        super().reset(seed=seed)
        _seed(self._env, seed)
        result = self._observe(self._env.reset())
        self._running = True
        return result

    def step(self, action: Nest) -> Any:
        if not self._running:
            raise gymnasium.error.ResetNeeded("No episode is running: call reset() before step().")
        observation, reward, terminated, truncated, info = self._step(action)
        self._running = not (terminated or truncated)
        reward = float(reward) if isinstance(reward, np.generic) else reward
        return observation, reward, bool(terminated), bool(truncated), info

    def render(self) -> Any:
        return self._env.render(self.render_mode) if self.render_mode else None

    def close(self) -> None:
        self._env.close()


class ExportedVectorEnv(_Exported, VectorEnv[Any, Any, Any]):
    """A batched `PyEnvironment` as a vector environment in NEXT_STEP mode."""

    def __init__(self, env: PyEnvironment, render_mode: str | None) -> None:
        super().__init__(env, render_mode)
        self.num_envs = env.batch_size or 1
        self.single_observation_space = self._observation_space
        self.single_action_space = self._action_space
        self.observation_space = batch_space(self._observation_space, self.num_envs)
        self.action_space = batch_space(self._action_space, self.num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> Any:
        options = dict(options or {})
        mask = options.pop("reset_mask", None)
        _refuse_options(options)
        rows = np.ones(self.num_envs, bool) if mask is None else check_row_mask(mask, self.num_envs)
        if isinstance(seed, Sequence | np.ndarray):
            self._seed_rows(seed, rows)
        elif seed is not None:
            super().reset(seed=seed)
            self._seed_rows(range(seed, seed + self.num_envs), rows)
        return self._observe(self._env.reset() if mask is None else self._env.reset_rows(rows))

    def _seed_rows(self, given: Sequence[int | None], rows: Array) -> None:
        """Seeds only the `rows`, so that the others' later episodes stay as they would be."""
        if len(given) != self.num_envs:
            raise ValueError(f"Give a seed for each of the {self.num_envs} rows, got {len(given)}.")
        seeds = [
            operator.index(seed) if is_chosen and seed is not None else None
            for seed, is_chosen in zip(given, rows, strict=True)
        ]
        first = seeds[0]
        if seeds == [None if first is None else first + row for row in range(self.num_envs)]:
            _seed(self._env, first)
        elif hasattr(self._env, "seed_rows"):
            self._env.seed_rows(seeds)
        elif hasattr(self._env, "envs"):
            for env, seed in zip(self._env.envs, seeds, strict=True):
                _seed(env, seed)
        else:
            raise ValueError(
                f"{type(self._env).__name__} seeds row i with seed + i, so all rows need seeds, "
                f"which count up by one; got {seeds}."
            )

    def step(self, actions: Nest) -> Any:
        before = self._env._current_time_step
        was_first = before is not None and before.is_first()
        result = self._step(actions)
        if len(waiting := np.flatnonzero(was_first & self._env.current_time_step().is_first())):
            raise ValueError(
                f"Row {waiting[0]} waits for others, which a Gymnasium vector environment would "
                "show as a real step. Only games whose agents start and end together fit one."
            )
        return result

    def render(self) -> Any:
        return tuple(self._env.render(self.render_mode)) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self._env.close()


def _refuse_options(options: Mapping[str, Any]) -> None:
    if options:
        raise ValueError(
            f"A PyEnvironment's reset takes no options, got {list(options)}. Pass them in a "
            "gymnasium.Wrapper inside the adapter, or to the environment's constructor."
        )


def _seed(env: PyEnvironment, seed: int | None) -> None:
    if seed is not None:
        try:
            env.seed(seed)
        except NotImplementedError as error:
            warnings.warn(f"The seed has no effect: {error}", stacklevel=3)


def _element(space: spaces.Space[Any], value: Nest) -> Nest:
    """A copy of a value, or a batch of them, in the containers and dtypes of a space."""
    if isinstance(space, spaces.Dict):
        return {key: _element(sub, value[key]) for key, sub in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_element, space.spaces, value))
    array = np.array(value, space.dtype)
    return array[()] if isinstance(space, spaces.Discrete) else array


def _shaped_like(spec: Nest, value: Nest) -> Nest:
    """Turns a `Tuple` space's plain tuples back into the spec's lists and named tuples."""
    if isinstance(spec, Mapping) and isinstance(value, Mapping):
        return {key: _shaped_like(spec.get(key), sub) for key, sub in value.items()}
    sequence = (tuple, list)
    if isinstance(spec, sequence) and isinstance(value, sequence) and len(spec) == len(value):
        return getattr(spec, "_make", type(spec))(map(_shaped_like, spec, value))
    return value
