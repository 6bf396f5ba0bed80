"""What a training job asks of whatever collects its experience."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from ..environments.py_environment import PyEnvironment
from ..observers._plugins import Observer
from ..policies.py_policy import PyPolicy
from ..specs import Nest
from ..trajectories import TimeStep, Unroll

__all__ = ["ExperienceSource"]

Loader = Callable[[int, int], PyEnvironment]
"""Given a number of rows and the first row's seed, builds a batch of the job's environment."""

ObserverLists = Sequence[Sequence[Observer]]
"""Three lists: the observers of trajectories, of transitions and of infos."""


class HasSpecs(Protocol):
    """What an agent is built from."""

    def time_step_spec(self) -> TimeStep: ...

    def action_spec(self) -> Nest: ...


class Batch(HasSpecs, Protocol):
    """What a job asks of the environments, whichever driver steps them."""

    @property
    def batch_size(self) -> int | None: ...

    def close(self) -> None: ...


class BatchWithInfos(Batch, Protocol):
    """A batch that keeps figures from its infos, as those of the bundled sources do."""

    def watch_infos(self, keys: Mapping[str, str]) -> None: ...

    def episode_figures(self) -> list[Nest]: ...


class ExperienceSource(Protocol):
    """A driver with its environments. It only collects, and never sees the agent.

    A job builds it as `collector(env_name, load, num_envs, seed)`, and then the agent from the
    specs of its `env`. Row i is seeded `seed + i`.
    """

    @property
    def env(self) -> Batch:
        """The batch of environments. The job closes it."""

    def prepare(self, policy: PyPolicy, observers: ObserverLists, length: int) -> None:
        """Takes the policy, the observers and an unroll's length, and starts the episodes."""

    def collect(self) -> Unroll:
        """The next `[B, T]` steps, as arrays, taken with the policy's present weights."""

    def get_state(self) -> Nest:
        """The environments in mid-episode, and the policy's state."""

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`. The agent's state is set before it."""
