"""The source of experience that steps Python environments, and the base of others like it."""

import abc
from typing import Any, cast

from .._runtime import configurable
from ..drivers.py_driver import PyDriver
from ..environments._recovery.restartable_batch import RestartableBatch
from ..policies.py_policy import PyPolicy
from ..specs import Nest
from ..trajectories import Unroll
from .experience_source import Loader, ObserverLists

__all__ = ["DriverSource", "PyCollector"]


class DriverSource(abc.ABC):
    """An `ExperienceSource` that collects unrolls from `env` with a driver."""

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
        return PyDriver(
            self.env,
            policy,
            on_trajectory,
            transition_observers=on_transition,
            info_observers=on_info,
            max_steps=None,
            max_episodes=None,
            end_episode_on_boundary=True,
        )
