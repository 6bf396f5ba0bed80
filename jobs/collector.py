"""Where a training job's experience comes from."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from ..agents.agent import Agent
from ..drivers.py_driver import PyDriver
from ..environments.adapt import try_seed
from ..environments.py_environment import PyEnvironment
from ..observers.plugins import Observer
from ..specs.configurable import configurable
from ..specs.nest import Nest
from ..trajectories.time_step import TimeStep
from ..trajectories.unroll import Unroll

Loader = Callable[[int, int], PyEnvironment]
"""Given a number of rows and the first row's seed, builds a batch of the job's environment."""


class Collector(Protocol):
    """A driver with its environments, as the training loop sees it.

    A job builds it as `collector(env_name, load, num_envs, seed)`, builds the agent from its specs,
    and then calls `start`. Row i is seeded `seed + i`.
    """

    @property
    def batch_size(self) -> int: ...

    def time_step_spec(self) -> TimeStep: ...

    def action_spec(self) -> Nest: ...

    def start(self, agent: Agent, observers: Sequence[Sequence[Observer]], length: int) -> None:
        """Takes the agent, the driver's three lists of observers, and an unroll's length."""

    def advance(self, progress: float) -> tuple[Unroll, Mapping[str, float]]:
        """Collects an unroll and trains on it. Returns it, as arrays, and the agent's figures."""

    def get_state(self) -> Nest:
        """The environments in mid-episode, and the policy's state."""

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`. The agent's state is set before it."""

    def close(self) -> None: ...


@configurable
class PyCollector:
    """Collects with a `PyDriver` in this process."""

    def __init__(self, env_name: str, load: Loader, num_envs: int, seed: int) -> None:
        self._env, self._seed = load(num_envs, seed), seed
        self._unrolls = 0

    @property
    def batch_size(self) -> int:
        return self._env.batch_size or 1

    def time_step_spec(self) -> TimeStep:
        return self._env.time_step_spec()

    def action_spec(self) -> Nest:
        return self._env.action_spec()

    def start(self, agent: Agent, observers: Sequence[Sequence[Observer]], length: int) -> None:
        on_trajectory, on_transition, on_info = observers
        self._driver = PyDriver(
            self._env, agent.collect_policy, on_trajectory, on_transition, on_info, None, None, True
        )
        self._agent, self._length = agent, length
        self._time_step = self._env.reset()
        self._policy_state: Nest = ()

    def advance(self, progress: float) -> tuple[Unroll, Mapping[str, float]]:
        unroll, self._time_step, self._policy_state = self._driver.unroll(
            self._time_step, self._policy_state, self._length
        )
        self._unrolls += 1
        return unroll, self._agent.train(unroll, progress)

    def get_state(self) -> Nest:
        try:
            env = self._env.snapshot()
        except NotImplementedError:
            env = None
        return {"env": env, "policy_state": self._policy_state, "unrolls": self._unrolls}

    def set_state(self, state: Nest) -> None:
        self._unrolls = state["unrolls"]
        if state["env"] is not None:
            self._env.restore(state["env"])
            self._time_step = self._env.current_time_step()
            self._policy_state = state["policy_state"]
        elif self._unrolls:
            warnings.warn(
                "The episodes in progress are cut short: this batch cannot save its state.",
                stacklevel=2,
            )
            try_seed(self._env, self._seed + (self._unrolls + 2) * self.batch_size)
            self._time_step = self._env.reset()

    def close(self) -> None:
        self._env.close()
