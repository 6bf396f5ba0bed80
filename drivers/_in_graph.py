"""Runs a `PyDriver`'s loop from a graph, anew on each call."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..environments.py_environment import PyEnvironment
from ..specs import ArraySpec, Nest, SpecError, as_array_specs, nest
from ..specs._python_call import call_python
from ..specs.array_spec import add_outer_dims_nest
from ..trajectories import PolicyStep, TimeStep, Unroll
from ..trajectories.trajectory import from_transition


def drive(
    loop: Callable[[TimeStep, Nest], Nest],
    env: PyEnvironment,
    policy: Any,
    position: tuple[TimeStep, Nest],
    length: int | None,
) -> Any:
    """The tensors of what `loop` returns: a position, after an unroll if `length` is given.

    A time step of arrays is a constant of the trace, and stale from the second call on. The loop
    starts from the environment's current one instead.
    """
    time_step, state = nest.untracked(position)
    is_constant = not any(map(tf.is_tensor, nest.flatten(time_step)))
    step_spec = TimeStep(*as_array_specs(tuple(env.time_step_spec())))
    declared = (getattr(policy, name, ()) for name in ("policy_state_spec", "info_spec"))
    state_spec, info_spec = (() if x is None else as_array_specs(x) for x in declared)
    rows = (env.batch_size,) if env.batched else ()
    spec = _with_outer((step_spec, state_spec), rows)
    if length is not None:
        action = PolicyStep(as_array_specs(env.action_spec()), state_spec, info_spec)
        unroll = Unroll(from_transition(step_spec, action, step_spec), step_spec, state_spec)
        spec = _with_outer(unroll, (env.batch_size or 1, length)), *spec

    def run(time_step: Nest, state: Nest) -> Nest:
        result = loop(env.current_time_step() if is_constant else TimeStep(*time_step), state)
        if len(nest.flatten(result)) != len(nest.flatten(spec)):
            expected = "a policy_state_spec and an info_spec for all that it returns, in a graph"
            raise SpecError("policy", expected, "other values")
        return result

    return call_python(
        run, (() if is_constant else time_step, () if state is None else state), spec
    )


def _with_outer(specs: Nest, outer: tuple[Any, ...]) -> Nest:
    return add_outer_dims_nest(nest.map_structure(ArraySpec.from_spec, specs), outer)
