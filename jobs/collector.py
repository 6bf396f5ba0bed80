"""Where a training job's experience comes from."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from .._runtime.configurable import configurable
from ..agents.agent import Agent
from ..drivers.py_driver import PyDriver
from ..environments._recovery.restartable_batch import RestartableBatch
from ..environments.py_environment import PyEnvironment
from ..observers._plugins import Observer
from ..policies.py_policy import PyPolicy
from ..specs.nest import Nest
from ..trajectories.time_step import TimeStep
from ..trajectories.unroll import Unroll

Loader = Callable[[int, int], PyEnvironment]
"""Given a number of rows and the first row's seed, builds a batch of the job's environment."""

ObserverLists = Sequence[Sequence[Observer]]
"""Those of trajectories, of transitions and of infos."""


class Batch(Protocol):
    """What a job asks of the environments, whichever driver steps them."""

    @property
    def batch_size(self) -> int | None: ...

    def time_step_spec(self) -> TimeStep: ...

    def action_spec(self) -> Nest: ...

    def close(self) -> None: ...


class Collector(Protocol):
    """A driver with its environments, as the training loop sees it.

    A job builds it as `collector(env_name, load, num_envs, seed)`, builds the agent from the specs
    of its `env`, and then calls `start`. Row i is seeded `seed + i`.
    """

    @property
    def env(self) -> Batch:
        """The job closes it."""

    def start(self, agent: Agent, observers: ObserverLists, length: int) -> None:
        """Takes the agent, the observers, and an unroll's length."""

    def advance(self, progress: float) -> tuple[Unroll, Mapping[str, float]]:
        """Collects an unroll and trains on it. Returns it, as arrays, and the agent's figures."""

    def get_state(self) -> Nest:
        """The environments in mid-episode, and the policy's state."""

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`. The agent's state is set before it."""


class TakingTurns(abc.ABC):
    """A `Collector` that has a driver unroll `env`, and then the agent train."""

    env: Any

    @abc.abstractmethod
    def _new_driver(self, policy: PyPolicy, observers: ObserverLists) -> Any:
        """A driver of `env`."""

    def start(self, agent: Agent, observers: ObserverLists, length: int) -> None:
        self._driver = self._new_driver(agent.collect_policy, observers)
        self._agent, self._length = agent, length
        self._policy_state: Nest = ()
        self.env.reset()

    def advance(self, progress: float) -> tuple[Unroll, Mapping[str, float]]:
        unroll, _, self._policy_state = self._driver.unroll(
            self.env.current_time_step(), self._policy_state, self._length
        )
        return unroll, self._agent.train(unroll, progress)

    def get_state(self) -> Nest:
        return {"env": self.env.get_state(), "policy_state": self._policy_state}

    def set_state(self, state: Nest) -> None:
        self.env.set_state(state["env"])
        self._policy_state = state["policy_state"]


@configurable
class PyCollector(TakingTurns):
    """Collects with a `PyDriver` in this process."""

    def __init__(self, env_name: str, load: Loader, num_envs: int, seed: int) -> None:
        self.env = RestartableBatch(load(num_envs, seed), seed)

    def _new_driver(self, policy: PyPolicy, observers: ObserverLists) -> PyDriver:
        on_trajectory, on_transition, on_info = observers
        return PyDriver(self.env, policy, on_trajectory, on_transition, on_info, None, None, True)
