"""What stands between a driver and its policy: copies, casts and the reset of state."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..environments.py_environment import PyEnvironment
from ..policies.py_policy import PyPolicy
from ..specs import Array, Leaf, Nest, SpecError, _array_ops, as_array_specs, conformer, nest
from ..specs.conform import is_conforming
from ..specs.nest import untracked
from ..trajectories import PolicyStep, TimeStep


def as_py_policy(policy: Any) -> Any:
    """A TensorFlow policy, ours or TF-Agents', in a `PyTFEagerPolicy`; any other as it is."""
    module = getattr(sys.modules.get("tensorflow"), "Module", ())
    if not (isinstance(policy, module) and hasattr(policy, "distribution")):
        return policy
    from ..policies.py_tf_eager_policy import PyTFEagerPolicy  # Not earlier: it loads TensorFlow.

    if "_as_py_policy" not in vars(policy):  # Kept, so that a second driver traces nothing.
        converted = PyTFEagerPolicy(policy, use_tf_function=True)
        vars(policy)["_as_py_policy"] = lambda: converted  # A checkpoint passes over a function.
    return vars(policy)["_as_py_policy"]()


class PolicyGuard:
    """Calls a policy so that it cannot change, then or later, anything that observers see.

    Attributes:
        act: `policy.action`, returning private values that fit the environment's action spec.
    """

    def __init__(self, policy: Any, env: PyEnvironment) -> None:
        if not (hasattr(policy, "action") and hasattr(policy, "get_initial_state")):
            raise TypeError(f"Expected a PyPolicy, got {type(policy).__name__}.")
        self._policy = policy
        self._is_foreign = not isinstance(policy, PyPolicy)
        self._batch_size = env.batch_size if env.batched else None
        action_spec = as_array_specs(env.action_spec())
        self._action = conformer(action_spec, "action", batch_size=self._batch_size)
        # TF-Agents' PyTFEagerPolicy runs a single environment as a batch of one, and leaves that
        # axis on its state. It has no public attribute that says so.
        adds_axis = getattr(policy, "_batch_time_steps", False)
        if adds_axis and env.batched and nest.flatten(untracked(policy.policy_state_spec)):
            raise ValueError(
                f"To keep a state for each row of a batch, build {type(policy).__name__} with "
                "batch_time_steps=False."
            )
        self._state_rows = 1 if adds_axis else self._batch_size
        self._state = _conformer_if_declared(
            policy, "policy_state_spec", "policy_state", self._state_rows
        )
        self._info = _conformer_if_declared(policy, "info_spec", "policy_info", self._batch_size)
        self.act: Callable[[TimeStep, Nest], PolicyStep] = self._guarded_act
        if _needs_no_guard(policy, action_spec):
            self.act = policy._action

    def _guarded_act(self, time_step: TimeStep, state: Nest) -> PolicyStep:
        step = self._policy.action(TimeStep(*map(_copy, time_step)), _copy(state))
        try:
            action, state, info = step.action, step.state, step.info
        except AttributeError:
            raise SpecError("policy's result", "a PolicyStep", type(step).__name__) from None
        if self._is_foreign:
            action, state, info = untracked(action), untracked(state), untracked(info)
        return PolicyStep(self._action(action), self._state(state), self._info(info))

    def begin(self, state: Nest) -> Nest:
        """Readies the policy for a run, and returns the state to start from."""
        if hasattr(self._policy, "refresh"):
            self._policy.refresh()
        return self.initial_state() if _is_empty(state) else _copy(untracked(state))

    def initial_state(self) -> Nest:
        """The state of every row at the start of an episode."""
        return self._state(untracked(self._policy.get_initial_state(self._state_rows)))

    def restart(self, state: Nest, rows: Array) -> Nest:
        """`state`, with the initial state in the rows where the bool `[]` or `[B]` is set."""
        if _is_empty(state):
            return state
        initial = self.initial_state()
        if rows.all():
            return initial
        for path, leaf in nest.named_leaves(state, "policy_state"):
            if np.shape(leaf)[:1] != rows.shape:
                expected = f"a leading batch axis of {rows.size}, so that rows can restart alone"
                raise SpecError(path, expected, f"shape {np.shape(leaf)}")
        return _array_ops.select(rows, initial, state)


def _conformer_if_declared(
    policy: object, attribute: str, name: str, rows: int | None
) -> Callable[[Nest], Nest]:
    spec = untracked(getattr(policy, attribute, ()))
    if spec is None or not nest.flatten(spec):
        return _copy
    return conformer(as_array_specs(spec), name, batch_size=rows)


def _needs_no_guard(policy: object, action_spec: Nest) -> bool:
    """Whether the policy is marked as conforming, and to the environment's shapes and dtypes."""

    def layout(spec: Nest) -> list[tuple[str, Leaf, Leaf]]:
        return [(path, leaf.shape, leaf.dtype) for path, leaf in nest.named_leaves(spec, "")]

    return (
        isinstance(policy, PyPolicy)
        and type(policy).action is PyPolicy.action
        and "action" not in vars(policy)
        and is_conforming(policy._action)
        and layout(policy.action_spec) == layout(action_spec)
    )


def _is_empty(value: Nest) -> bool:
    return value is None or (type(value) is tuple and not value)


def _copy(value: Nest) -> Nest:
    if type(value) is np.ndarray:
        return value.copy()
    return value if isinstance(value, np.generic) or _is_empty(value) else nest.copy(value)
