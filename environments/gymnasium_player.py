"""Plays one Gymnasium environment by the step protocol, and can play an episode again."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import gymnasium
import numpy as np

from ..specs import nest, randomness
from ..specs.array_spec import ArraySpec, zeros_nest
from ..specs.conform import conformer
from ..specs.nest import Array, Nest
from ..trajectories.time_step import StepType, TimeStep

MAX_REPLAY_STEPS = 100_000
"""How far into an episode `get_state` works. It bounds the memory that endless episodes take."""

_FIRST, _MID, _LAST = StepType.FIRST, StepType.MID, StepType.LAST
_ZERO, _ONE = np.float32(0), np.float32(1)
_record = tuple.__new__  # Builds a named tuple in a third of its constructor's time.
_PLAIN_REWARDS = float, np.float64, int
_MAX_REWARD = float(np.finfo(np.float32).max)


class GymnasiumPlayer:
    """The working part of `GymnasiumEnvironment`.

    It stands apart since that class has `__getattr__`, which slows every attribute lookup.

    Attributes:
        info: The info that came with the latest time step.
        next_seed: The seed for the next reset, if any.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], spec: TimeStep, action_spec: Nest) -> None:
        self._latest: TimeStep | tuple[float, bytes] | None = None
        self._spec = spec
        self.info: Nest = {}
        self.next_seed: int | None = None
        self._env = env
        self._observation = conformer(spec.observation, "observation")
        self._action = conformer(action_spec, "action")
        self._reward = conformer(spec.reward, "reward", finite=True)
        self._no_reward = zeros_nest(spec.reward)
        self._is_box = isinstance(env.action_space, gymnasium.spaces.Box)
        is_scalar = getattr(action_spec, "shape", None) == () and not self._is_box
        self._immutable_action_type = action_spec.dtype.type if is_scalar else None
        self._float_reward: object = object()
        self._cast_reward = _ZERO
        self._running = False
        self._episode_seed: int | None = None
        self._episode_generator = env.np_random.bit_generator.state
        self._episode_actions: list[Nest] = []

    @property
    def time_step(self) -> TimeStep | None:
        """The latest one, if any. `step_together` leaves a reward and bytes to build it from."""
        if self._latest is None or isinstance(self._latest, TimeStep):
            return self._latest
        (reward, data), spec = self._latest, self._spec.observation
        observation = np.frombuffer(data, spec.dtype).reshape(spec.shape).copy()
        self._latest = TimeStep(_MID, np.float32(reward), _ONE, observation)
        return self._latest

    @time_step.setter
    def time_step(self, time_step: TimeStep | None) -> None:
        self._latest = time_step

    def reset(self) -> TimeStep:
        """Starts an episode."""
        self._episode_seed, self.next_seed = self.next_seed, None
        self._episode_generator = self._env.np_random.bit_generator.state
        self._episode_actions = []
        observation, self.info = self._env.reset(seed=self._episode_seed)
        self._running = True
        time_step = self._latest = _record(
            TimeStep, (_FIRST, self._reward(self._no_reward), _ONE, self._observation(observation))
        )
        return time_step

    def step(self, action: Nest) -> TimeStep:
        """Applies an action, or starts an episode if none is running."""
        if not self._running:
            return self.reset()
        lent = action
        if type(action) is not self._immutable_action_type:
            action = self._action(action)
            lent = np.array(action) if self._is_box else self._action(action)
        observation, reward, terminated, truncated, self.info = self._env.step(lent)
        return self._note(action, observation, reward, terminated, truncated)

    def _note(
        self, action: Nest, observation: Nest, reward: Nest, terminated: bool, truncated: bool
    ) -> TimeStep:
        if len(self._episode_actions) <= MAX_REPLAY_STEPS:
            self._episode_actions.append(action)
        if reward is self._float_reward:  # Rewards are often constants, and casting is slow.
            reward = self._cast_reward
        elif type(reward) is float:
            self._cast_reward, self._float_reward = self._reward(reward), reward
            reward = self._cast_reward
        else:
            reward = self._reward(reward)
        step_type, discount = _MID, _ONE
        if terminated or truncated:
            step_type, discount, self._running = _LAST, _ZERO if terminated else _ONE, False
        time_step = self._latest = _record(
            TimeStep, (step_type, reward, discount, self._observation(observation))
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


def can_step_together(players: Sequence[GymnasiumPlayer]) -> bool:
    """Whether all take a discrete action, and give one reward and one array of numbers."""
    return all(
        player._immutable_action_type is not None
        and getattr(player._spec.reward, "shape", None) == ()
        and isinstance(observation := player._spec.observation, ArraySpec)
        and min(observation.shape, default=0) > 0
        and observation.dtype.kind in "biuf"
        for player in players
    )


def step_together(
    players: Sequence[GymnasiumPlayer],
    actions: Array,
    blame: Callable[[int], AbstractContextManager[None]],
) -> TimeStep:
    """The same as stacking each player's `step`, without building a time step for each row.

    Args:
        players: For which `can_step_together` holds, with equal specs.
        actions: `[B]`, in the dtype of the action spec.
        blame: Given a row, a context in which to raise that row's error.
    """
    spec = players[0]._spec.observation
    dtype, shape = spec.dtype, spec.shape
    step_types, discounts = np.full(len(players), _MID), np.ones(len(players), np.float32)
    rewards: list[float] = []
    observations: list[bytes] = []
    reward: Any
    try:
        for player, action in zip(players, actions, strict=True):
            if player._running:
                observation, reward, terminated, truncated, player.info = player._env.step(action)
                if (
                    not (terminated or truncated)
                    and type(reward) in _PLAIN_REWARDS
                    and abs(reward) <= _MAX_REWARD
                    and type(observation) is np.ndarray
                    and observation.dtype is dtype
                    and observation.shape == shape
                    and len(player._episode_actions) <= MAX_REPLAY_STEPS
                ):
                    data = observation.tobytes()
                    player._latest = reward, data
                    player._episode_actions.append(action)
                    rewards.append(reward)
                    observations.append(data)
                    continue
                time_step = player._note(action, observation, reward, terminated, truncated)
            else:
                time_step = player.reset()
            row = len(rewards)
            step_types[row], reward, discounts[row], observation = time_step
            rewards.append(float(reward))
            observations.append(observation.tobytes())
    except Exception:
        with blame(len(rewards)):
            raise
    stacked = np.frombuffer(bytearray().join(observations), dtype).reshape(-1, *shape)
    return TimeStep(step_types, np.array(rewards, np.float32), discounts, stacked)


def _optional_seed(seed: np.int64) -> int | None:
    return None if seed < 0 else int(seed)
