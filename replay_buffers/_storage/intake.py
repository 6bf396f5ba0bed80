"""Checks incoming steps against their specs, and gathers single ones into blocks."""

import functools
from typing import NamedTuple

import numpy as np

from ...specs import Array, ArraySpec, Leaf, Nest, as_array_specs, conformer, nest
from ...specs.array_spec import add_outer_dims_nest
from ...specs.conform import Conformer
from ...trajectories import Trajectory, Transition, Unroll
from ...trajectories.trajectory import check_data_spec


class Steps(NamedTuple):
    """A `Trajectory` and the observations that it led to, or their specs."""

    step_type: Leaf
    observation: Nest
    action: Nest
    policy_info: Nest
    next_step_type: Leaf
    reward: Nest
    discount: Leaf
    next_observation: Nest


def steps_spec(data_spec: Trajectory) -> Steps:
    """The specs of one step. Strings of no fixed length become objects, which are never cut."""
    check_data_spec(data_spec)
    spec: Trajectory = nest.map_structure(
        lambda s: s if s.dtype.itemsize else ArraySpec(s.shape, object, s.name),
        as_array_specs(Trajectory(*data_spec)),
    )
    return Steps(*spec, spec.observation)


def _conformers(spec: Steps, outer: tuple[int, ...]) -> list[Conformer]:
    fields = zip(Steps._fields, add_outer_dims_nest(spec, outer[1:]), strict=True)
    rows = outer[0] if outer else None
    return [conformer(s, name, batch_size=rows, finite=name == "reward") for name, s in fields]


class Intake:
    """Makes private `[B, T]` blocks of steps. Whatever it refuses leaves no trace.

    Writing to the ring costs about as much for a hundred steps as for one, so single steps wait
    here, already checked and copied, until someone takes them.
    """

    def __init__(self, spec: Steps) -> None:
        self._spec = spec
        self._keeps_info = bool(nest.flatten(spec.policy_info))
        self._conformers = functools.lru_cache(maxsize=8)(functools.partial(_conformers, spec))
        self.waiting: list[Steps] = []

    def from_transition(self, transition: Transition) -> Steps:
        """One step, `[]` or `[B]`, as it came."""
        if len(transition) != len(Transition._fields):
            raise TypeError(
                "A replay buffer observes (time_step, policy_step, next_time_step), but got a "
                f"{type(transition).__name__}. Give it to a driver, or call add_unroll."
            )
        now, (action, _, info), then = transition
        outer = np.shape(now.step_type)
        if len(outer) > 1:
            raise ValueError(f"step_type must be [] or [B], but is {list(outer)}. Use add_unroll.")
        step_type, _, _, observation = now
        return self._conform(Steps(step_type, observation, action, info, *then), outer)

    def from_unroll(self, unroll: Unroll) -> Steps:
        """A block, `[B, T]`."""
        if not hasattr(unroll, "next_time_step") or not hasattr(unroll, "trajectory"):
            raise TypeError(
                "add_unroll takes an Unroll, which holds the final observations, but got a "
                f"{type(unroll).__name__}."
            )
        outer = np.shape(unroll.trajectory.step_type)
        if len(outer) != 2:
            raise ValueError(f"An unroll's step_type must be [B, T], but is {list(outer)}.")
        return self._conform(Steps(*unroll.trajectory, unroll.next_time_step.observation), outer)

    def _conform(self, steps: Steps, outer: tuple[int, ...]) -> Steps:
        if not self._keeps_info:
            steps = steps._replace(policy_info=self._spec.policy_info)
        return Steps._make([f(x) for f, x in zip(self._conformers(outer), steps, strict=True)])

    def take(self) -> Steps:
        """The `waiting` steps, which must have one shape, as a block."""

        def stack(spec: ArraySpec, *leaves: Leaf) -> Array:
            time_major = np.array(leaves, spec.dtype)
            batched = time_major.ndim > 1 + len(spec.shape)
            return time_major.swapaxes(0, 1) if batched else time_major[None]

        block: Steps = nest.map_structure(stack, self._spec, *self.waiting)
        self.waiting = []
        return block
