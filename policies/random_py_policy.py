"""A policy that acts uniformly at random."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from .._runtime import configurable
from ..specs import Array, Leaf, Nest, SpecError, array_spec, conforming, nest
from ..specs._checkpointable import Checkpointable
from ..trajectories import PolicyStep, TimeStep
from ._block_sampler import BlockSampler
from .action_masks import mask_columns, mask_width, require_a_choice
from .py_policy import PyPolicy, Splitter

__all__ = ["RandomPyPolicy"]


@configurable
class RandomPyPolicy(PyPolicy, Checkpointable):
    """Draws each action uniformly within its spec's bounds, and `info` likewise.

    Args:
        policy_state_spec: The state is passed through unchanged.
        seed: Fixes the stream of actions.
        outer_dims: The leading axes of an action; by default those of the time step.
        observation_and_action_constraint_splitter: Limits discrete actions to those that the mask
            allows. It has an entry for each value of each element, in one array or a nest.
    """

    def __init__(
        self,
        time_step_spec: TimeStep | None,
        action_spec: Nest,
        policy_state_spec: Nest = (),
        info_spec: Nest = (),
        seed: int | None = None,
        outer_dims: Sequence[int] | None = None,
        observation_and_action_constraint_splitter: Splitter | None = None,
    ) -> None:
        splitter = observation_and_action_constraint_splitter
        super().__init__(time_step_spec, action_spec, policy_state_spec, info_spec, splitter)
        self._outer_dims = None if outer_dims is None else tuple(outer_dims)
        observed = nest.flatten(self.time_step_spec.observation)
        self._observation_rank = len(observed[0].shape) if observed else None
        self._drawn_spec = self.action_spec, self.info_spec
        if splitter is not None:
            # Draw a score for every action; the best allowed one is a uniform choice.
            scores = array_spec.BoundedArraySpec((mask_width(self.action_spec),), float, 0, 1)
            self._drawn_spec = scores, self.info_spec
            self._columns = mask_columns(self.action_spec)
        self._sampler = self._new_sampler(seed)

    def _new_sampler(self, seed: int | None) -> BlockSampler:
        size = sum(math.prod(spec.shape) for spec in nest.flatten(self._drawn_spec))
        return BlockSampler(self._draw, seed, size)

    def _draw(self, generator: np.random.Generator, outer_dims: tuple[int, ...]) -> Nest:
        return array_spec.sample_spec_nest(self._drawn_spec, generator, outer_dims)

    @conforming
    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        outer = self._outer_dims
        if outer is None:
            outer = getattr(time_step and time_step.step_type, "shape", ())
            if not outer and time_step and not time_step[0] and self._observation_rank is not None:
                outer = self._outer_of(time_step.observation)
        action, info = (self._sampler if seed is None else self._new_sampler(seed)).sample(outer)
        if self._observation_and_action_constraint_splitter is not None:
            observation = nest.copy(time_step.observation)  # A splitter may take it apart.
            _, mask = self._observation_and_action_constraint_splitter(observation)
            action = self._best_allowed(action, _flat(mask, action.shape), time_step)
        return tuple.__new__(PolicyStep, (action, policy_state, info))

    def _outer_of(self, observation: Nest) -> tuple[int, ...]:
        """For `restart(observations)` without a `batch_size`, whose step type is a scalar."""
        if type(observation) is not np.ndarray:
            observation = next(iter(nest.flatten(observation)), None)
        shape = getattr(observation, "shape", ())
        return tuple(shape[: max(0, len(shape) - (self._observation_rank or 0))])

    def _best_allowed(self, scores: Array, allowed: Array, time_step: TimeStep) -> Nest:
        spec, scores = self.action_spec, np.where(allowed, scores, -1)
        if self._columns is None or len(self._columns) == 1:
            scores = scores[..., None, :]
        else:
            scores = scores[..., self._columns]
        require_a_choice(scores.max(axis=-1) >= 0, time_step.step_type)
        index = scores.argmax(axis=-1)  # [..., K]
        if isinstance(spec, array_spec.ArraySpec):
            return _values(spec, index)
        specs = nest.flatten(spec)
        ends = np.cumsum([math.prod(leaf.shape) for leaf in specs])
        return nest.pack_as(spec, map(_values, specs, np.split(index, ends[:-1], axis=-1)))

    def get_state(self) -> Nest:
        return self._sampler.get_state()

    def set_state(self, state: Nest) -> None:
        self._sampler.set_state(state)


def _values(spec: Leaf, index: Array) -> Leaf:
    return np.asarray(index.reshape(index.shape[:-1] + spec.shape) + spec.minimum, spec.dtype)[()]


def _flat(mask: Nest, shape: tuple[int, ...]) -> Array:
    """A mask, or a nest of its parts, as one bool array of `shape`."""
    with contextlib.suppress(ValueError, TypeError):  # Its parts differ in length.
        if (whole := np.asarray(mask, bool)).shape == shape:
            return whole
    outer, parts = shape[:-1], [np.asarray(part, bool) for part in nest.flatten(mask)]
    if all(part.shape[: len(outer)] == outer for part in parts):
        whole = np.concatenate([part.reshape(*outer, -1) for part in parts], axis=-1)
        if whole.shape == shape:
            return whole
    got = " and ".join(str(part.shape) for part in parts)
    raise SpecError("action mask", f"shape {shape}", f"shape {got}")
