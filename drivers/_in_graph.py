"""Runs a `PyDriver`'s loop from a graph, anew on each call."""

from collections.abc import Callable
from typing import Any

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
    current_time_step: Callable[[], TimeStep],
    state: Nest,
    length: int | None,
) -> Any:
    """The tensors of what `loop` returns: a position, after an unroll if `length` is given.

    The loop starts from the environment's current time step. One that the caller passes may be a
    constant of the trace, and so stale from the second call on.
    """
    step_spec = TimeStep(*as_array_specs(tuple(env.time_step_spec())))
    declared = (getattr(policy, name, ()) for name in ("policy_state_spec", "info_spec"))
    state_spec, info_spec = (() if x is None else as_array_specs(x) for x in declared)
    rows = (env.batch_size,) if env.batched else ()
    spec = _with_outer((step_spec, state_spec), rows)
    if length is not None:
        action = PolicyStep(as_array_specs(env.action_spec()), state_spec, info_spec)
        unroll = Unroll(from_transition(step_spec, action, step_spec), step_spec, state_spec)
        spec = _with_outer(unroll, (env.batch_size or 1, length)), *spec

    def run(state: Nest) -> Nest:
        result = loop(current_time_step(), state)
        if len(nest.flatten(result)) != len(nest.flatten(spec)):
            expected = "a policy_state_spec and an info_spec for all that it returns, in a graph"
            raise SpecError("policy", expected, "other values")
        return result

    return call_python(run, (() if state is None else nest.untracked(state),), spec)


def _with_outer(specs: Nest, outer: tuple[Any, ...]) -> Nest:
    return add_outer_dims_nest(nest.map_structure(ArraySpec.from_spec, specs), outer)
