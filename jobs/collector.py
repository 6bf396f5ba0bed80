"""The source of experience that steps Python environments, and the base of others like it."""

import abc
from collections.abc import Mapping
from typing import Any, Protocol, cast

from .._moved import serve_old_names
from .._runtime import configurable
from ..agents.agent import Agent
from ..drivers.py_driver import PyDriver
from ..environments._recovery.restartable_batch import RestartableBatch
from ..policies.py_policy import PyPolicy
from ..specs import Nest
from ..trajectories import Unroll
from ._loop.cycle import AsCollector
from .experience_source import Batch as Batch, Loader, ObserverLists, Source

__all__ = ["Collector", "DriverSource", "PyCollector"]


class Collector(Source, Protocol):
    """A source that trains the agent itself. An `ExperienceSource` is simpler, and preferred."""

    def start(self, agent: Agent, observers: ObserverLists, length: int) -> None:
        """In place of `prepare`."""

    def advance(self, progress: float) -> tuple[Unroll, Mapping[str, float]]:
        """Collects an unroll and trains on it. Returns it, as arrays, and the agent's metrics."""


class DriverSource(AsCollector, abc.ABC):
    """An `ExperienceSource` that has a driver unroll `env`."""

    env: Any

    @abc.abstractmethod
    def _new_driver(self, policy: PyPolicy, observers: ObserverLists) -> Any:
        """A driver of `env`."""

    def prepare(self, policy: PyPolicy, observers: ObserverLists, length: int) -> None:
        self._driver, self._length = self._new_driver(policy, observers), length
        self._policy_state: Nest = ()
        self.env.reset()

    def collect(self) -> Unroll:
        unroll, _, self._policy_state = self._driver.unroll(
            self.env.current_time_step(), self._policy_state, self._length
        )
        return cast(Unroll, unroll)

    def get_state(self) -> Nest:
        return {"env": self.env.get_state(), "policy_state": self._policy_state}

    def set_state(self, state: Nest) -> None:
        self.env.set_state(state["env"])
        self._policy_state = state["policy_state"]


@configurable
class PyCollector(DriverSource):
    """Collects with a `PyDriver` in this process."""

    def __init__(self, env_name: str, load: Loader, num_envs: int, seed: int) -> None:
        self.env = RestartableBatch(load(num_envs, seed), seed)

    def _new_driver(self, policy: PyPolicy, observers: ObserverLists) -> PyDriver:
        on_trajectory, on_transition, on_info = observers
        return PyDriver(self.env, policy, on_trajectory, on_transition, on_info, None, None, True)


serve_old_names(__name__)
