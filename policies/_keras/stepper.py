"""Feeds time steps to a compiled policy, and makes policy steps of its results."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from ...specs import Array, ArraySpec, Nest, conformer, nest
from ...specs._faults import ChoiceCheck
from ...trajectories import PolicyStep, TimeStep
from ..action_masks import require_a_choice
from ..py_policy import PyPolicy
from .programs import Program

Stepper = Callable[[TimeStep, Nest, Array | None], PolicyStep]
"""Given a time step, the policy's state, and noise `[B, N]` unless the policy is greedy."""

_record = tuple.__new__  # Builds a named tuple in a third of its constructor's time.


def build_stepper(
    policy: PyPolicy, program: Program, batch_size: int | None, *, masked: bool
) -> Stepper:
    """Does ahead whatever can be, since a small model takes less time than a walk over a nest.

    Args:
        policy: Gives the specs and the initial state.
        program: Takes the leaves of the observation and of the state, then any noise. Gives the
            leaves of the policy step, then if `masked` whether each row had a choice.
        batch_size: B, or `None` for unbatched time steps and a program of one row.
        masked: Whether the policy has an action mask.
    """
    observation_spec, state_spec = policy.time_step_spec.observation, policy.policy_state_spec
    inputs = iter(program.inputs)
    write_observation = _writer(observation_spec, inputs, "observation", batch_size)
    write_state = _writer(state_spec, inputs, "policy_state", batch_size)
    noise_input: Any = next(inputs, None)
    results = nest.structure(policy.policy_step_spec)
    readers = [_reader(output, batch_size) for output in program.outputs]
    leaf_readers, run = readers[: results.num_leaves], program.run
    check_choices = ChoiceCheck(observation_spec)
    recurrent = bool(nest.flatten(state_spec))

    def step(time_step: TimeStep, state: Nest, noise: Array | None) -> PolicyStep:
        write_observation(time_step.observation)
        if recurrent:
            fresh = type(state) is tuple and not state
            write_state(policy.get_initial_state(batch_size) if fresh else state)
        if noise is not None:
            noise_input[...] = noise
        try:
            run()
        except Exception:
            check_choices(time_step.observation)  # A failed look-up names only its op.
            raise
        if masked:
            require_a_choice(readers[results.num_leaves](), time_step.step_type)
        return cast(PolicyStep, results.unflatten([read() for read in leaf_readers]))

    read_action, no_state, read_info = cast(PolicyStep, results.unflatten(leaf_readers))
    if masked or no_state != () or not all(map(callable, [read_action, *read_info.values()])):
        return step
    info_readers = list(read_info.items())

    def plain_step(time_step: TimeStep, state: Nest, noise: Array | None) -> PolicyStep:
        """`step` for an action that is one array, without a recurrent state or a mask."""
        write_observation(time_step.observation)
        if noise is not None:
            noise_input[...] = noise
        try:
            run()
        except Exception:
            check_choices(time_step.observation)
            raise
        info = {}
        for name, read in info_readers:  # Quicker than a comprehension.
            info[name] = read()
        return _record(PolicyStep, (read_action(), (), info))

    return plain_step


def _writer(
    spec: Nest, inputs: Iterator[Array], name: str, batch_size: int | None
) -> Callable[[Nest], None]:
    """Takes an input for each leaf of `spec`. The result checks a value and writes it to them."""
    targets = [next(inputs) for _ in nest.flatten(spec)]
    taken = nest.pack_as(spec, [ArraySpec(x.shape[1:], x.dtype, None) for x in targets])
    conform = conformer(taken, name, batch_size=batch_size)
    structure = nest.structure(taken)

    def write_leaves(value: Nest) -> None:
        for target, leaf in zip(targets, structure.flatten_up_to(conform(value)), strict=True):
            target[...] = leaf

    if not structure.is_leaf():
        return write_leaves
    only = targets[0] if batch_size is not None else targets[0][0, ...]
    dtype, shape = only.dtype, only.shape

    def write_array(value: Nest) -> None:
        fits = type(value) is np.ndarray and value.dtype is dtype and value.shape == shape
        only[...] = value if fits else conform(value)

    return write_array


def _reader(output: Array, batch_size: int | None) -> Callable[[], Nest]:
    """A function that copies an output, or its only row."""
    if batch_size is not None:
        return output.copy
    return functools.partial(output.__getitem__, 0) if output.ndim == 1 else output[0].copy
