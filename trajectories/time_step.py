"""What an environment returns: `TimeStep`, and helpers that build one from arrays or tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..specs import ArraySpec, BoundedArraySpec, Leaf, Nest, _array_ops, array_spec, conform, nest

__all__ = [
    "StepType",
    "TimeStep",
    "restart",
    "termination",
    "time_step_spec",
    "transition",
    "truncation",
]

_FLOAT32 = np.dtype(np.float32)
_STEP_TYPE_SPEC = ArraySpec((), np.int32, "step_type")
REWARD_SPEC = ArraySpec((), np.float32, "reward")
DISCOUNT_SPEC = BoundedArraySpec((), np.float32, 0.0, 1.0, "discount")


class StepType:
    """Where a time step stands in its episode. `StepType(2)` gives `StepType.LAST`."""

    FIRST = np.int32(0)
    MID = np.int32(1)
    LAST = np.int32(2)

    def __new__(cls, value: int) -> np.int32:  # type: ignore[misc]
        if value not in (0, 1, 2):
            raise ValueError(f"A step type is 0 (FIRST), 1 (MID) or 2 (LAST), got {value!r}.")
        return np.int32(value)


class TimeStep(NamedTuple):
    """One observation, with the reward and discount that came with it.

    Every leaf starts with the same outer axes: none, `[B]` or `[B, T]`.

    Attributes:
        step_type: int32; see `StepType`.
        reward: float32, for the action that led here; 0 on FIRST.
        discount: float32; 1 on FIRST. On LAST it is 0 if the episode terminated, and above 0 if it
            was truncated.
        observation: On LAST, the episode's true final observation.
    """

    step_type: Leaf
    reward: Nest
    discount: Leaf
    observation: Nest

    def is_first(self) -> Leaf:
        return self.step_type == StepType.FIRST

    def is_mid(self) -> Leaf:
        return self.step_type == StepType.MID

    def is_last(self) -> Leaf:
        return self.step_type == StepType.LAST


def restart(observation: Nest, batch_size: Leaf = None, reward_spec: Nest = None) -> TimeStep:
    """A FIRST step, with reward 0 in the shape of `reward_spec` and discount 1."""
    ops = _array_ops.ops_for(observation, batch_size)
    outer: tuple[Leaf, ...] = ()
    if batch_size is not None:
        sizes = ops.convert(batch_size)
        is_scalar = len(sizes.shape) == 0
        outer = (batch_size,) if is_scalar else tuple(sizes[i] for i in range(sizes.shape[0]))
    reward = nest.map_structure(
        lambda spec: ops.broadcast(ops.convert(0, spec.dtype), (*outer, *spec.shape)),
        REWARD_SPEC if reward_spec is None else array_spec.as_array_specs(reward_spec),
    )
    step_type, discount = ops.broadcast(StepType.FIRST, outer), ops.broadcast(np.float32(1), outer)
    return TimeStep(step_type, reward, discount, observation)


def transition(
    observation: Nest, reward: Nest, discount: Leaf = 1.0, outer_dims: Sequence[int] | None = None
) -> TimeStep:
    """A MID step.

    The outer axes are those of `discount`, or with a scalar one those that all rewards share. So
    for a vector reward, give a discount for each row or pass `outer_dims`: `()` for one
    environment, `(B,)` for a batch. Rewards become float32.
    """
    return _later_step(StepType.MID, observation, reward, discount, outer_dims)


def termination(
    observation: Nest, reward: Nest, outer_dims: Sequence[int] | None = None
) -> TimeStep:
    """A LAST step with discount 0: nothing follows. See `transition` for `outer_dims`."""
    return _later_step(StepType.LAST, observation, reward, 0.0, outer_dims)


def truncation(
    observation: Nest, reward: Nest, discount: Leaf = 1.0, outer_dims: Sequence[int] | None = None
) -> TimeStep:
    """A LAST step of an episode that was truncated. See `transition` for `outer_dims`."""
    return _later_step(StepType.LAST, observation, reward, discount, outer_dims)


_scalar_reward = conform.conformer(REWARD_SPEC, "reward", finite=True)


def _later_step(
    step_type: np.int32, observation: Nest, reward: Nest, discount: Leaf, outer: Leaf
) -> TimeStep:
    plain = isinstance(reward, float | int | np.generic) and isinstance(discount, float)
    if plain and outer is None and type(observation) is np.ndarray:
        return TimeStep(step_type, _scalar_reward(reward), np.float32(discount), observation)

    ops = _array_ops.ops_for(observation, reward, discount)
    if ops is _array_ops.NUMPY:
        batched = outer is None or np.size(outer) > 0
        rewards = [
            conform.cast(leaf, _FLOAT32, path, batched=batched, finite=True)
            for path, leaf in nest.named_leaves(reward, "reward")
        ]
    else:
        rewards = [ops.convert(leaf, np.float32) for leaf in nest.flatten(reward)]
    discount = ops.convert(discount, np.float32)
    if outer is None:
        outer = ops.shape(rewards[0])[: _outer_rank(rewards, discount)]
    return TimeStep(
        ops.broadcast(step_type, outer),
        nest.pack_as(reward, rewards),
        ops.broadcast(discount, outer),
        observation,
    )


def _outer_rank(rewards: list[Leaf], discount: Leaf) -> int:
    shared = []
    for sizes in zip(*(reward.shape for reward in rewards), strict=False):
        if len(known := set(sizes) - {None}) > 1:
            break
        shared.append(known.pop() if known else None)
    own = tuple(discount.shape)
    if len(own) > len(shared):
        shapes = " and ".join(str(tuple(reward.shape)) for reward in rewards)
        raise conform.SpecError("reward", f"the discount's outer axes {own}", f"shape {shapes}")
    leads = all(a in (1, None, b) or b is None for a, b in zip(own, shared, strict=False))
    return len(own) if own and leads else len(shared)


def time_step_spec(observation_spec: Nest = None, reward_spec: Nest = None) -> TimeStep:
    """The spec of a time step. Given `tf.TensorSpec`s, every field is one."""
    if observation_spec is None:
        return TimeStep((), (), (), ())
    reward = REWARD_SPEC if reward_spec is None else reward_spec
    spec = TimeStep(_STEP_TYPE_SPEC, reward, DISCOUNT_SPEC, observation_spec)
    if array_spec.has_tensor_specs(observation_spec):
        from ..specs import tensor_spec

        spec = tensor_spec.from_spec(spec)
    return spec
