"""What observers receive: `Trajectory` and `Transition`, and conversions between them.

One episode of two actions, and the start of the next:

    time steps      FIRST      MID      LAST         FIRST
    trajectories       └ first ┘ └ last ┘ └ boundary ┘
"""

from typing import NamedTuple

import numpy as np

from ..specs import Leaf, Nest, _array_ops, nest
from ._tensors import shapes
from .policy_step import PolicyStep
from .time_step import StepType, TimeStep

__all__ = [
    "Trajectory",
    "Transition",
    "boundary",
    "first",
    "from_episode",
    "from_transition",
    "last",
    "mid",
    "single_step",
    "to_n_step_transition",
    "to_transition",
    "to_transition_spec",
]


class Trajectory(NamedTuple):
    """An observation, the action taken on it, and what that action brought.

    Every leaf starts with the same outer axes: none, `[B]` or `[B, T]`. `reward` and `discount`
    belong to the next time step, whose observation is in the next trajectory.
    """

    step_type: Leaf
    observation: Nest
    action: Nest
    policy_info: Nest
    next_step_type: Leaf
    reward: Nest
    discount: Leaf

    def is_first(self) -> Leaf:
        """Whether this is an episode's first action."""
        return (self.step_type == StepType.FIRST) & (self.next_step_type != StepType.FIRST)

    def is_mid(self) -> Leaf:
        """Whether this action is neither an episode's first nor its last."""
        return (self.step_type == StepType.MID) & (self.next_step_type == StepType.MID)

    def is_last(self) -> Leaf:
        """Whether this action ended its episode."""
        return self.next_step_type == StepType.LAST

    def is_boundary(self) -> Leaf:
        """Whether this is no step but a gap between episodes: one after LAST, or a row's wait."""
        return (self.step_type == StepType.LAST) | (self.next_step_type == StepType.FIRST)

    def replace(self, **fields: Nest) -> "Trajectory":
        return self._replace(**fields)


class Transition(NamedTuple):
    """Two neighbouring time steps and the action between them.

    From a driver, `action_step.state` is the policy's state before the action.
    """

    time_step: TimeStep
    action_step: PolicyStep
    next_time_step: TimeStep

    def replace(self, **fields: Nest) -> "Transition":
        return self._replace(**fields)


def first(
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Leaf
) -> Trajectory:
    """FIRST to MID. Here and in its four siblings, the outer axes are those of `discount`."""
    return _build(StepType.FIRST, observation, action, policy_info, StepType.MID, reward, discount)


def mid(
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Leaf
) -> Trajectory:
    """MID to MID."""
    return _build(StepType.MID, observation, action, policy_info, StepType.MID, reward, discount)


def last(
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Leaf
) -> Trajectory:
    """MID to LAST."""
    return _build(StepType.MID, observation, action, policy_info, StepType.LAST, reward, discount)


def single_step(
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Leaf
) -> Trajectory:
    """FIRST to LAST."""
    return _build(StepType.FIRST, observation, action, policy_info, StepType.LAST, reward, discount)


def boundary(
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Leaf
) -> Trajectory:
    """LAST to FIRST."""
    return _build(StepType.LAST, observation, action, policy_info, StepType.FIRST, reward, discount)


def _build(*fields: Nest) -> Trajectory:
    ops = _array_ops.ops_for(fields)
    given: Trajectory = nest.map_structure(ops.convert, Trajectory(*fields))
    outer = ops.shape(given.discount)
    return given._replace(
        step_type=ops.broadcast(given.step_type, outer),
        next_step_type=ops.broadcast(given.next_step_type, outer),
        reward=nest.map_structure(lambda reward: ops.convert(reward, np.float32), given.reward),
        discount=ops.convert(given.discount, np.float32),
    )


def from_transition(
    time_step: TimeStep, action_step: PolicyStep, next_time_step: TimeStep
) -> Trajectory:
    """The trajectory of a transition. It works on specs too."""
    return Trajectory(
        time_step.step_type,
        time_step.observation,
        action_step.action,
        action_step.info,
        next_time_step.step_type,
        next_time_step.reward,
        next_time_step.discount,
    )


def from_episode(
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Leaf = None
) -> Trajectory:
    """One episode of T actions, from leaves of shape `[T, ...]`. `discount` defaults to ones."""
    ops = _array_ops.ops_for(observation, action, policy_info, reward, discount)
    counted = ops.convert(nest.flatten(reward)[0] if discount is None else discount)
    if len(counted.shape) == 0:
        raise ValueError("from_episode needs rewards and discounts as arrays with a time axis.")
    length = ops.shape(counted)[0]
    time = ops.arange(length)
    episode = _build(
        ops.where(time == 0, StepType.FIRST, StepType.MID),
        observation,
        action,
        policy_info,
        ops.where(time == length - 1, StepType.LAST, StepType.MID),
        reward,
        ops.broadcast(np.float32(1), (length,)) if discount is None else discount,
    )
    shapes.check_leading(episode, "episode", (counted.shape[0],), "the episode's length")
    return episode


def to_transition(trajectory: Trajectory, next_trajectory: Trajectory | None = None) -> Transition:
    """Pairs each step with the observation that follows it.

    A trajectory does not hold the reward and discount that came with its own observation, so those
    of the first time step are 0. Boundaries stay in the result, where `next_time_step.is_first()`.

    Args:
        trajectory: `[B, T]`, which gives `[B, T - 1]`; or any outer axes if the next is given.
        next_trajectory: The steps that follow, with the same outer axes.
    """
    ops = _array_ops.ops_for(trajectory, next_trajectory)
    trajectory = nest.map_structure(ops.convert, trajectory)
    if next_trajectory is None:
        _check_window(trajectory)
        next_observation = nest.map_structure(lambda x: x[:, 1:], trajectory.observation)
        trajectory = nest.map_structure(lambda x: x[:, :-1], trajectory)
    else:
        next_observation = nest.map_structure(ops.convert, next_trajectory.observation)
        outer = tuple(trajectory.step_type.shape)
        shapes.check_leading(next_observation, "next_trajectory.observation", outer, "trajectory")
    reward, discount = nest.map_structure(ops.zeros_like, (trajectory.reward, trajectory.discount))
    return Transition(
        TimeStep(trajectory.step_type, reward, discount, trajectory.observation),
        PolicyStep(trajectory.action, (), trajectory.policy_info),
        TimeStep(
            trajectory.next_step_type, trajectory.reward, trajectory.discount, next_observation
        ),
    )


def to_transition_spec(trajectory_spec: Trajectory) -> Transition:
    """The specs of what `to_transition` gives."""
    step_type, observation, action, info, _, reward, discount = trajectory_spec
    time_step = TimeStep(step_type, reward, discount, observation)
    return Transition(time_step, PolicyStep(action, (), info), time_step)


def to_n_step_transition(trajectory: Trajectory, gamma: float) -> Transition:
    """Folds each row of N + 1 frames, `[B, N + 1]`, into one transition, `[B]`.

    A row takes k real steps: N, or fewer if its episode ends first. Then

        reward   = r[0] + γ d[0] r[1] + ... + γ^(k-1) d[0]···d[k-2] r[k-1]
        discount = γ^(k-1) d[0]···d[k-1]

    and the next observation is that of frame k, so a learner's target is the usual
    `reward + γ * discount * value(next observation)`. A row that starts on a boundary gives that
    boundary, with `next_time_step.is_first()`. The first time step's reward and discount are
    unknown, and NaN.
    """
    shapes.check_factors(1, gamma=gamma)
    ops = _array_ops.ops_for(trajectory, gamma)
    trajectory = nest.map_structure(ops.convert, trajectory)
    _check_window(trajectory)
    steps: Trajectory = nest.map_structure(lambda x: x[:, :-1], trajectory)
    real = ops.product_before(ops.convert(steps.next_step_type == StepType.MID, np.int32))
    taken = ops.sum(real, axis=1)
    discount = ops.convert(steps.discount, np.float32)
    weight = ops.product_before(ops.convert(gamma, np.float32) * discount)

    def total(reward: Leaf) -> Leaf:
        weighted = _array_ops.align(weight, reward) * ops.convert(reward, np.float32)
        return ops.sum(_array_ops.select(real > 0, weighted, ops.zeros_like(weighted)), axis=1)

    start: Trajectory = nest.map_structure(lambda x: x[:, 0], trajectory)
    unknown_reward, unknown_discount = nest.map_structure(
        lambda x: ops.broadcast(np.float32(np.nan), ops.shape(x)), (start.reward, start.discount)
    )
    return Transition(
        TimeStep(start.step_type, unknown_reward, unknown_discount, start.observation),
        PolicyStep(start.action, (), start.policy_info),
        TimeStep(
            ops.at_time(steps.next_step_type, taken - 1),
            nest.map_structure(total, steps.reward),
            ops.at_time(weight * discount, taken - 1),
            nest.map_structure(lambda x: ops.at_time(x, taken), trajectory.observation),
        ),
    )


def check_data_spec(data_spec: object) -> None:
    """Refuses anything but a `Trajectory`, ours or TF-Agents', as the specs of what is stored."""
    if getattr(data_spec, "_fields", None) != Trajectory._fields:
        raise TypeError(
            "data_spec must be a Trajectory of specs, such as policy.trajectory_spec, "
            f"got a {type(data_spec).__name__}."
        )


def _check_window(trajectory: Trajectory) -> None:
    outer = shapes.batch_time_shape(trajectory.step_type, "trajectory.step_type")
    shapes.check_leading(trajectory, "trajectory", outer, "trajectory.step_type")
    if outer[1] is not None and outer[1] < 2:
        raise ValueError(f"A transition takes at least 2 frames, but the time axis has {outer[1]}.")
