"""One Gymnasium environment as a `PyEnvironment`."""

import operator
from typing import Any

import gymnasium
import numpy as np

from ..specs import nest, randomness
from ..specs.array_spec import ArraySpec, zeros_nest
from ..specs.conform import conformer, conforming
from ..specs.nest import Nest
from ..trajectories.time_step import REWARD_SPEC, StepType, TimeStep
from .gymnasium_spaces import spec_from_space
from .py_environment import PyEnvironment

MAX_REPLAY_STEPS = 100_000
"""How far into an episode `get_state` works. It bounds the memory that endless episodes take."""

_FIRST, _MID, _LAST = StepType.FIRST, StepType.MID, StepType.LAST
_ZERO, _ONE = np.float32(0), np.float32(1)
_record = tuple.__new__  # Builds a named tuple in a third of its constructor's time.


class GymnasiumEnvironment(PyEnvironment):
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
        self._reward_spec = REWARD_SPEC
        if env.has_wrapper_attr("reward_space"):
            shape = env.get_wrapper_attr("reward_space").shape
            self._reward_spec = ArraySpec(shape, np.float32, "reward")
        self._observation = conformer(self._observation_spec, "observation")
        self._action = conformer(self._action_spec, "action")
        self._reward = conformer(self._reward_spec, "reward", finite=True)
        self._is_discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
        self._info: Nest = {}
        self._over = False
        self._next_seed = None if seed is None else operator.index(seed)
        self._episode_seed: int | None = None
        self._episode_generator = env.np_random.bit_generator.state
        self._episode_actions: list[Nest] = []

    @property
    def gym(self) -> gymnasium.Env[Any, Any]:
        """The Gymnasium environment."""
        return self._env

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._env.get_wrapper_attr(name)

    def observation_spec(self) -> Nest:
        return self._observation_spec

    def action_spec(self) -> Nest:
        return self._action_spec

    def reward_spec(self) -> Nest:
        return self._reward_spec

    @conforming
    def _reset(self) -> TimeStep:
        self._episode_seed, self._next_seed = self._next_seed, None
        self._episode_generator = self._env.np_random.bit_generator.state
        self._episode_actions = []
        self._over = False
        observation, self._info = self._env.reset(seed=self._episode_seed)
        reward = _ZERO if self._reward_spec is REWARD_SPEC else zeros_nest(self._reward_spec)
        return TimeStep(_FIRST, reward, _ONE, self._observation(observation))

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        if self._over:
            return self._reset()
        action = self._action(action)
        if len(self._episode_actions) <= MAX_REPLAY_STEPS:
            self._episode_actions.append(action)
        observation, reward, terminated, truncated, self._info = self._env.step(
            int(action) if self._is_discrete else self._action(action)
        )
        step_type, discount = _MID, _ONE
        if terminated or truncated:
            step_type, discount, self._over = _LAST, _ZERO if terminated else _ONE, True
        return _record(
            TimeStep, (step_type, self._reward(reward), discount, self._observation(observation))
        )

    def get_info(self) -> Nest:
        return self._info

    def seed(self, seed: int) -> None:
        """Seeds the next reset; later episodes go on from the same generator."""
        self._next_seed = operator.index(seed)  # Gymnasium refuses NumPy's integers.

    def render(self, mode: str = "rgb_array") -> Any:
        if self._env.render_mode != mode:
            raise ValueError(
                f"Gymnasium fixes the render mode on creation, and this one's is "
                f"{self._env.render_mode!r}. Load it with render_mode={mode!r}."
            )
        return self._env.render()

    def get_state(self) -> Nest:
        if len(self._episode_actions) > MAX_REPLAY_STEPS:
            raise NotImplementedError(
                f"The episode is over {MAX_REPLAY_STEPS} steps long, too long to play again."
            )
        current = self._current_time_step
        return {
            "next_seed": np.int64(-1 if self._next_seed is None else self._next_seed),
            "episode_seed": np.int64(-1 if self._episode_seed is None else self._episode_seed),
            "generator": randomness.pack_generator_state(self._episode_generator),
            "actions": nest.stack(self._episode_actions) if self._episode_actions else (),
            "length": np.int64(-1 if current is None else len(self._episode_actions)),
            "observation": () if current is None else current.observation,
        }

    def set_state(self, state: Nest) -> None:
        randomness.set_generator_state(self._env.np_random, state["generator"])
        self._episode_generator = self._env.np_random.bit_generator.state
        self._current_time_step = None
        if state["length"] >= 0:
            self._next_seed = _optional_seed(state["episode_seed"])
            self._replay(state["actions"], int(state["length"]), state["observation"])
        self._next_seed = _optional_seed(state["next_seed"])

    def _replay(self, actions: Nest, length: int, expected: Nest) -> None:
        self.reset()
        structure, leaves = nest.structure(actions), nest.flatten(actions)
        for time in range(length):
            self.step(structure.unflatten([leaf[time] for leaf in leaves]))
        reached = self.current_time_step().observation
        same = nest.map_structure(lambda a, b: np.array_equal(a, b, True), reached, expected)
        if not all(nest.flatten(same)):
            raise ValueError(
                "Playing the saved episode again reached another observation: the environment "
                "has randomness or memory besides its np_random."
            )

    def close(self) -> None:
        self._env.close()


def _optional_seed(seed: np.int64) -> int | None:
    return None if seed < 0 else int(seed)
