"""Plays one Gymnasium environment by the step protocol, and can play an episode again."""

from typing import Any

import gymnasium
import numpy as np

from ..specs import nest, randomness
from ..specs.array_spec import zeros_nest
from ..specs.conform import conformer
from ..specs.nest import Nest
from ..trajectories.time_step import StepType, TimeStep

MAX_REPLAY_STEPS = 100_000
"""How far into an episode `get_state` works. It bounds the memory that endless episodes take."""

_FIRST, _MID, _LAST = StepType.FIRST, StepType.MID, StepType.LAST
_ZERO, _ONE = np.float32(0), np.float32(1)
_record = tuple.__new__  # Builds a named tuple in a third of its constructor's time.


class GymnasiumPlayer:
    """The working part of `GymnasiumEnvironment`.

    It stands apart since that class has `__getattr__`, which slows every attribute lookup.

    Attributes:
        time_step: The latest one, if any.
        info: The info that came with it.
        next_seed: The seed for the next reset, if any.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], spec: TimeStep, action_spec: Nest) -> None:
        self.time_step: TimeStep | None = None
        self.info: Nest = {}
        self.next_seed: int | None = None
        self._env = env
        self._observation = conformer(spec.observation, "observation")
        self._action = conformer(action_spec, "action")
        self._reward = conformer(spec.reward, "reward", finite=True)
        self._no_reward = zeros_nest(spec.reward)
        is_scalar = getattr(action_spec, "shape", None) == ()
        self._immutable_action_type = action_spec.dtype.type if is_scalar else None
        self._is_box = isinstance(env.action_space, gymnasium.spaces.Box)
        self._running = False
        self._episode_seed: int | None = None
        self._episode_generator = env.np_random.bit_generator.state
        self._episode_actions: list[Nest] = []

    def reset(self) -> TimeStep:
        """Starts an episode."""
        self._episode_seed, self.next_seed = self.next_seed, None
        self._episode_generator = self._env.np_random.bit_generator.state
        self._episode_actions = []
        observation, self.info = self._env.reset(seed=self._episode_seed)
        self._running = True
        self.time_step = TimeStep(
            _FIRST, self._reward(self._no_reward), _ONE, self._observation(observation)
        )
        return self.time_step

    def step(self, action: Nest) -> TimeStep:
        """Applies an action, or starts an episode if none is running."""
        if not self._running:
            return self.reset()
        lent = action
        if type(action) is not self._immutable_action_type or self._is_box:
            action = self._action(action)
            lent = np.array(action) if self._is_box else self._action(action)
        observation, reward, terminated, truncated, self.info = self._env.step(lent)
        if len(self._episode_actions) <= MAX_REPLAY_STEPS:
            self._episode_actions.append(action)
        step_type, discount = _MID, _ONE
        if terminated or truncated:
            step_type, discount, self._running = _LAST, _ZERO if terminated else _ONE, False
        time_step = self.time_step = _record(
            TimeStep, (step_type, self._reward(reward), discount, self._observation(observation))
        )
        return time_step

    def get_state(self) -> Nest:
        """How the episode was seeded, its actions so far, and where they led."""
        if len(self._episode_actions) > MAX_REPLAY_STEPS:
            raise NotImplementedError(
                f"The episode is over {MAX_REPLAY_STEPS} steps long, too long to play again."
            )
        return {
            "next_seed": np.int64(-1 if self.next_seed is None else self.next_seed),
            "episode_seed": np.int64(-1 if self._episode_seed is None else self._episode_seed),
            "generator": randomness.pack_generator_state(self._episode_generator),
            "actions": nest.stack(self._episode_actions) if self._episode_actions else (),
            "length": np.int64(-1 if self.time_step is None else len(self._episode_actions)),
            "observation": () if self.time_step is None else self.time_step.observation,
        }

    def set_state(self, state: Nest) -> None:
        """Plays the episode of a `get_state` again."""
        randomness.set_generator_state(self._env.np_random, state["generator"])
        self._episode_generator = self._env.np_random.bit_generator.state
        self.time_step, self._running = None, False
        if state["length"] >= 0:
            self.next_seed = _optional_seed(state["episode_seed"])
            self._replay(state["actions"], int(state["length"]), state["observation"])
        self.next_seed = _optional_seed(state["next_seed"])

    def _replay(self, actions: Nest, length: int, expected: Nest) -> None:
        reached = self.reset().observation
        structure, leaves = nest.structure(actions), nest.flatten(actions)
        for time in range(length):
            reached = self.step(structure.unflatten([leaf[time] for leaf in leaves])).observation
        same = nest.map_structure(lambda a, b: np.array_equal(a, b, True), reached, expected)
        if not all(nest.flatten(same)):
            raise ValueError(
                "Playing the saved episode again reached another observation: the environment "
                "has randomness or memory besides its np_random."
            )


def _optional_seed(seed: np.int64) -> int | None:
    return None if seed < 0 else int(seed)
