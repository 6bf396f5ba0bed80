"""Steps one Gymnasium environment by the step protocol, and can replay an episode."""

import math
import reprlib
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from ..._runtime import randomness
from ...specs import Nest, SpecError, conformer
from ...specs._faults import blame_observation
from ...specs.array_spec import zeros_nest
from ...trajectories import StepType, TimeStep
from .._core.end_flags import end_flag
from .._recovery.action_log import MAX_REPLAY_STEPS, ActionLog, episode_so_far, play_again
from .old_style import blame_old_style, wrong_result
from .teams import blame_team

_FIRST, _MID, _LAST = StepType.FIRST, StepType.MID, StepType.LAST
_ZERO, _ONE = np.float32(0), np.float32(1)
_record = tuple.__new__  # Builds a named tuple in a third of its constructor's time.


class GymnasiumStepper:
    """The working part of `GymnasiumEnvironment`.

    It stands apart since that class has `__getattr__`, which slows every attribute lookup.

    Attributes:
        inner: What it steps: the environment, less any wrappers that only count.
        info: The info that came with the latest time step.
        next_seed: The seed for the next reset, if any.
        integer_type: The NumPy type of a discrete action, which needs no copy; otherwise `None`.
        running: Whether an episode has started and not ended.
        latest: The latest time step, or the reward and observation bytes of one that is MID.
        actions: Those of this episode.
        next_limit_check_step: From this many `actions` on, each step goes through `note`.
        is_backed: Whether its owner saves the environment's attributes too. If so, an episode is
            played again only for the sake of what those miss, and may go differently.
        plays_again: False if the environment saves itself, so that a reset is enough.
        strayed_to: Where it then led, if not to the saved time step.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], spec: TimeStep, action_spec: Nest) -> None:
        self.spec, self.action_spec = spec, action_spec
        self.info: Nest = {}
        self.next_seed: int | None = None
        self.running = False
        self.latest: TimeStep | tuple[float, bytes] | None = None
        self._log = ActionLog()
        self.actions = self._log.actions
        self.next_limit_check_step: float = 0
        self.is_backed, self.plays_again = False, True
        self.strayed_to: TimeStep | None = None
        self.inner, self._time_limits = _without_counters(env)
        self._env, self._core = env, env.unwrapped
        self._observation = conformer(spec.observation, "observation")
        self._action = conformer(action_spec, "action")
        self._reward = conformer(spec.reward, "reward", finite=True)
        self._no_reward = zeros_nest(spec.reward)
        self._is_box = isinstance(env.action_space, gymnasium.spaces.Box)
        is_scalar = getattr(action_spec, "shape", None) == () and not self._is_box
        self.integer_type = action_spec.dtype.type if is_scalar else None
        self._float_reward: object = object()
        self._cast_reward = _ZERO
        self._episode_seed: int | None = None
        self._episode_generator = randomness.any_generator_state(env.np_random)
        self._max_steps = math.inf

    @property
    def time_step(self) -> TimeStep | None:
        """The latest one, if any."""
        if self.latest is None or isinstance(self.latest, TimeStep):
            return self.latest
        (reward, data), spec = self.latest, self.spec.observation
        observation = np.frombuffer(data, spec.dtype).reshape(spec.shape).copy()
        self.latest = TimeStep(_MID, np.float32(reward), _ONE, observation)
        return self.latest

    @time_step.setter
    def time_step(self, time_step: TimeStep | None) -> None:
        self.latest = time_step

    def reset(self) -> TimeStep:
        """Starts an episode."""
        self._episode_seed, self.next_seed = self.next_seed, None
        self._episode_generator = randomness.any_generator_state(self._core.np_random)
        self._log.clear()
        observation = self._first_observation()
        self._max_steps = math.inf
        for limit in self._time_limits:
            self._max_steps = min(self._max_steps, limit._max_episode_steps)
        self.next_limit_check_step = min(self._max_steps, MAX_REPLAY_STEPS + 1)
        self.running = True
        reward = _ZERO if type(self._no_reward) is np.float32 else self._reward(self._no_reward)
        time_step = self.latest = _record(TimeStep, (_FIRST, reward, _ONE, observation))
        return time_step

    def _first_observation(self) -> Nest:
        try:
            observation, self.info = result = self._env.reset(seed=self._episode_seed)
        except Exception as error:
            blame_old_style(error, self._env, "reset")
            raise
        try:
            return self._observation(observation)
        except SpecError as error:
            if np.isscalar(self.info) or isinstance(self.info, np.ndarray):  # Half of a pair.
                raise wrong_result(self._env, "reset", reprlib.repr(result)) from error
            raise

    def step(self, action: Nest) -> TimeStep:
        """Applies an action, or starts an episode if none is running."""
        if not self.running:
            return self.reset()
        lent = action
        if type(action) is not self.integer_type:
            action = self._action(action)
            lent = np.array(action) if self._is_box else self._action(action)
        try:
            observation, reward, terminated, truncated, self.info = self.inner.step(lent)
            self.actions.append(action)
            return self.note(observation, reward, terminated, truncated)
        except Exception as error:
            self.blame_cause(error)
            raise

    def blame_cause(self, error: Exception) -> None:
        """Raises a clearer error for one in a step, if that is only a symptom."""
        if self.running and (previous := self.time_step) is not None:
            blame_old_style(error, self._env, "step")
            blame_team(error, self._env)
            blame_observation(error, previous.observation, False)

    def note(self, observation: Nest, reward: Nest, terminated: Any, truncated: Any) -> TimeStep:
        """Makes the latest time step from a result of `inner.step`."""
        if terminated is not False:
            terminated = end_flag(terminated, "terminated")
        if truncated is not False:
            truncated = end_flag(truncated, "truncated")
        if len(self.actions) >= self.next_limit_check_step:
            truncated = self._count_steps() or truncated
        if reward is self._float_reward:  # Rewards are often constants, and casting is slow.
            reward = self._cast_reward
        elif type(reward) is float:
            self._cast_reward, self._float_reward = self._reward(reward), reward
            reward = self._cast_reward
        else:
            reward = self._reward(reward)
        step_type, discount = _MID, _ONE
        if terminated or truncated:
            step_type, discount, self.running = _LAST, _ZERO if terminated else _ONE, False
        time_step = self.latest = _record(
            TimeStep, (step_type, reward, discount, self._observation(observation))
        )
        return time_step

    def _count_steps(self) -> bool:
        """Drops the actions of an episode too long to play again. Returns whether time is up."""
        self._log.trim()
        steps_left = self._max_steps - self._log.dropped
        self.next_limit_check_step = min(steps_left, MAX_REPLAY_STEPS + 1)
        return len(self.actions) >= steps_left

    def get_state(self) -> Nest:
        """How the episode was seeded, its actions so far, and where they led."""
        steps, generator = self._log.dropped + len(self.actions), self._episode_generator
        if self.is_backed and (steps > MAX_REPLAY_STEPS or not self.plays_again):
            episode = episode_so_far([], self.time_step, 0)
        else:
            episode = self._log.saved(self.time_step, self._action)
        if isinstance(generator, dict) and generator["bit_generator"] == "PCG64":
            generator = randomness.pack_generator_state(generator)
        return episode | {
            "next_seed": np.int64(-1 if self.next_seed is None else self.next_seed),
            "episode_seed": np.int64(-1 if self._episode_seed is None else self._episode_seed),
            "generator": generator,
            **({"steps": steps} if self.is_backed else {}),
        }

    def set_state(self, state: Nest) -> None:
        """Plays the episode of a `get_state` again."""
        self._set_generator(state["generator"])
        generator = self._episode_generator = randomness.any_generator_state(self._core.np_random)
        self.latest, self.running = None, False
        self._log.clear()
        seed = self.next_seed = _optional_seed(state["episode_seed"])
        if "steps" in state and state["reached"]:
            try:
                play_again(state, self.reset, self.step)
                self.strayed_to = None
            except Exception:  # Other chances may even make an action illegal.
                self.strayed_to = self.time_step if self.plays_again else None
            self.latest = TimeStep(*state["reached"])
            self.running, self.next_limit_check_step = not self.latest.is_last(), 0
            self._episode_seed, self._episode_generator = seed, generator
            self._log.restore(state, state["steps"])
        else:
            play_again(state, self.reset, self.step)
        self.next_seed = _optional_seed(state["next_seed"])

    def _set_generator(self, state: Nest) -> None:
        if isinstance(state, np.ndarray):
            state = randomness.unpack_generator_state(state)
        try:
            randomness.set_any_generator_state(self._core.np_random, state)
        except ValueError:  # The environment changed the bit generator in a reset.
            self._core.np_random = randomness.generator_for(np.random.Generator, state)


def _without_counters(env: Any) -> tuple[Any, list[Any]]:
    """What is under the two wrappers that `gymnasium.make` adds, and the time limits among them.

    They add a twelfth to a cheap step, to count and to check order, which a stepper does anyway.
    """
    limits = []
    while type(env) in (TimeLimit, OrderEnforcing) and not vars(env).keys() & {
        "step",
        "training_only",
    }:
        limits += [env] if type(env) is TimeLimit else []
        env = env.env
    return env, limits


def _optional_seed(seed: np.int64) -> int | None:
    return None if seed < 0 else int(seed)
