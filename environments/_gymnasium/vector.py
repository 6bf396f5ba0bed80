"""A vector environment that steps all its rows at once, as a batched `PyEnvironment`."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv

from ...specs import Array, ArraySpec, Nest, conformer, conforming
from ...trajectories import TimeStep
from ...trajectories.time_step import REWARD_SPEC, restart
from .._core.fixed_specs import FixedBatch
from .adapter import check_render_mode
from .spaces import spec_from_space
from .vector_rows import ask_workers

AnyVectorEnv = VectorEnv[Any, Any, Any]

_FLAG_SPEC = ArraySpec((), bool)


class VectorEnvironment(FixedBatch):
    """Adapts any vector environment in NEXT_STEP mode, whose boundaries fall where ours do.

    It offers no `reset_rows`: not every class or wrapper honours `reset_mask`, and none says so.
    """

    def __init__(self, env: AnyVectorEnv) -> None:
        super().__init__(rows := int(env.num_envs))
        _require_next_step(env)
        self._env = env
        self._observation_spec = spec_from_space(env.single_observation_space, "observation")
        self._action_spec = spec_from_space(env.single_action_space, "action")
        self._observation = conformer(self._observation_spec, "observation", batch_size=rows)
        self._action = conformer(self._action_spec, "action", batch_size=rows)
        self._reward = conformer(REWARD_SPEC, "reward", batch_size=rows, finite=True)
        self._terminated = conformer(_FLAG_SPEC, "terminated", batch_size=rows)
        self._truncated = conformer(_FLAG_SPEC, "truncated", batch_size=rows)
        self._over: Array = np.zeros(rows, bool)
        self._info: Nest = {}
        self._next_seed: Any = None

    @property
    def gym(self) -> AnyVectorEnv:
        """The vector environment."""
        return self._env

    @conforming
    def _reset(self) -> TimeStep:
        core = self._env.unwrapped
        if isinstance(core, AsyncVectorEnv) and not core.shared_memory:
            # Its reset leaves a due auto-reset pending, so take those first. They need no action.
            ask_workers(core, dict.fromkeys(np.flatnonzero(self._over).tolist(), ("step", None)))
        observation, self._info = self._env.reset(seed=self._next_seed)
        self._next_seed, self._over = None, np.zeros(self._size, bool)
        return restart(self._observation(observation), self._size)

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        observation, reward, terminated, truncated, self._info = self._env.step(
            self._action(action)
        )
        return self._translate(observation, reward, terminated, truncated, starting=self._over)

    def _translate(
        self, observation: Nest, reward: Array, terminated: Array, truncated: Array, starting: Array
    ) -> TimeStep:
        """Builds the time step, and notes which rows are over. All arguments are `[B, ...]`."""
        acted = ~starting
        terminated = self._terminated(terminated) & acted
        self._over = terminated | (self._truncated(truncated) & acted)
        reward = self._reward(reward)
        np.putmask(reward, starting, 0)  # Some repeat the last reward on the step that resets.
        step_type = np.add(acted, self._over, dtype=np.int32)
        discount = (~terminated).astype(np.float32)
        return TimeStep(step_type, reward, discount, self._observation(observation))

    def get_info(self) -> Nest:
        return self._info

    def seed(self, seed: int) -> None:
        """Seeds the next `reset`."""
        self._next_seed = operator.index(seed)

    def seed_rows(self, seeds: Sequence[int | None]) -> None:
        """Gives the next `reset` a seed for each row, which not every class takes."""
        self._next_seed = list(seeds)

    def render(self, mode: str = "rgb_array") -> Any:
        """Each row's picture: images as one `[B, ...]` array, anything else as a list."""
        check_render_mode(self._env.render_mode, mode)
        pictures = list(self._env.render() or ())
        return np.stack(pictures) if mode == "rgb_array" else pictures

    def close(self) -> None:
        self._env.close()


def _require_next_step(env: AnyVectorEnv) -> None:
    name, declared = type(env).__name__, env.metadata.get("autoreset_mode")
    if env.metadata is VectorEnv.metadata:
        declared = None  # Every class without a dict of its own shares this one, and ALE writes it.
    if env.metadata is env.unwrapped.metadata:
        # Before Gymnasium 1.4, all vectors of one class of rows share that dict; the latest wins.
        declared = getattr(env.unwrapped, "autoreset_mode", declared)
    if declared is None:
        raise ValueError(
            f"{name} does not say how it resets. If a finished row restarts on its next step, give "
            "its class metadata = {'autoreset_mode': AutoresetMode.NEXT_STEP}."
        )
    mode = AutoresetMode(declared)
    if mode is not AutoresetMode.NEXT_STEP:
        raise ValueError(
            f"{name} is in {mode.name} mode and cannot step some rows without the others, so a row "
            "would move on during its episode boundary. Build it in NEXT_STEP mode, or pass a "
            "plain SyncVectorEnv or AsyncVectorEnv with any wrappers around its rows."
        )
