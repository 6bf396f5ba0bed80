"""What a training job needs from a learning algorithm, and what more an agent may offer it."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

from ..policies.py_policy import PyPolicy
from ..replay_buffers.replay_buffer import ReplayBuffer
from ..specs import Nest
from ..trajectories import TimeStep, Unroll

__all__ = [
    "Agent",
    "DataAgent",
    "GoalAgent",
    "GraphAgent",
    "LaggingAgent",
    "MaskingAgent",
    "OfflineLearner",
    "ReplayAgent",
    "ScheduledAgent",
    "WarmStartAgent",
]


@runtime_checkable
class Agent(Protocol):
    """A learner. Any class with these members is one; it need not inherit from anything.

    A job builds it as `agent(time_step_spec, action_spec, seed=seed)`, then alternates between
    unrolling `collect_policy` and calling `train`.
    """

    @property
    def policy(self) -> PyPolicy:
        """The policy to evaluate and deploy, usually greedy."""

    @property
    def collect_policy(self) -> PyPolicy:
        """The policy that gathers experience."""

    def train(self, unroll: Unroll, progress: float) -> Mapping[str, float]:
        """Learns from fresh experience, and returns metrics to log.

        Args:
            unroll: `[B, T]`, with the same B and T in every call. It includes boundaries.
            progress: How far through its schedules the job was before this unroll, from 0 to 1.
        """

    def get_state(self) -> Nest:
        """Everything that training changes, as a nest of arrays, best a dict of named parts.

        The part named "replay" is experience on which neither policy depends. Jobs leave it out of
        `best/`, and out of checkpoints under `checkpoint_replay=False`.
        """

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""


@runtime_checkable
class GraphAgent(Protocol):
    """An agent whose `train` comes in three parts, of which the second can join another graph.

    A job calls them in place of `train` only as long as no subclass overrides that.
    """

    def plan_update(self, rows: int, length: int, progress: float) -> Nest:
        """The arrays that `update` needs besides a `[rows, length]` unroll."""

    def update(self, unroll: Unroll, plan: Nest) -> Nest:
        """Learns, in TensorFlow ops."""

    def finish_update(self, result: Nest) -> Mapping[str, float]:
        """Takes what `update` returned, and gives the metrics to log."""


@runtime_checkable
class WarmStartAgent(Protocol):
    """An agent that can start from another's weights. Without this, it takes the whole state."""

    def init_from(self, state: Nest) -> None:
        """Takes what was learned from a result of `get_state`, whose "replay" is `None`."""


@runtime_checkable
class ScheduledAgent(Protocol):
    """An agent whose settings follow the progress.

    Attributes:
        schedules: Each such setting as a function of the progress. A run records them, and is not
            extended where "learning_rate" is 0.
    """

    schedules: Mapping[str, Callable[[float], float]]


@runtime_checkable
class LaggingAgent(Protocol):
    """An agent that corrects for experience from an older policy.

    Attributes:
        policy_lag: How many updates old the collecting policy is. A job with overlap sets it to 1.
    """

    policy_lag: int


@runtime_checkable
class MaskingAgent(Protocol):
    """An agent that keeps to an "action_mask" in its observations.

    Attributes:
        wants_action_mask: Whether its observations have none, and it would use one. If the
            environment offers a mask elsewhere, a job then adds `ActionMaskWrapper`, and builds the
            agent again.
    """

    wants_action_mask: bool


@runtime_checkable
class ReplayAgent(Protocol):
    """An agent that can be restored without its replay, which saves a copy of that.

    Attributes:
        replay_is_optional: Whether `set_state` takes `None` as "replay", and then leaves replay as
            it is. Other agents are handed the replay of their own `get_state` in its place.
    """

    replay_is_optional: bool


@runtime_checkable
class DataAgent(Protocol):
    """An agent that can learn from a job's `data`."""

    def use_data(self, data: ReplayBuffer) -> None:
        """Takes the recorded steps, after any `init_from` and before any `set_state`.

        Checkpoints hold neither the buffer nor its random stream. So sample it with a `generator`
        that is part of the agent's state.
        """


@runtime_checkable
class OfflineLearner(DataAgent, Protocol):
    """An agent that learns from the data alone. A job never calls its `train`."""

    def train_offline(self, steps: int, progress: float) -> Mapping[str, float]:
        """Takes so many gradient steps, and returns metrics to log."""

    def held_out_losses(self, data: ReplayBuffer) -> Mapping[str, float]:
        """Metrics of other data, for a job without an environment. A low "loss" marks the best."""


@runtime_checkable
class GoalAgent(Protocol):
    """An agent that relabels goals.

    Attributes:
        wants_goal_functions: Whether it lacks any, which the environment may have.
    """

    wants_goal_functions: bool

    def use_goal_functions(self, find: Callable[..., tuple[Any, Any]]) -> None:
        """`find(is_needed=...)` gives the environment's `compute_reward` and `compute_terminated`.

        Either may be `None`. With `is_needed`, it raises if the first would be.
        """


class AgentFactory(Protocol):
    """How a job builds an agent: usually its class, with the other arguments bound by gin."""

    def __call__(self, time_step_spec: TimeStep, action_spec: Nest, *, seed: int) -> Agent: ...
