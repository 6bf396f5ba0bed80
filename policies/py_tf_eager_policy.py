"""A TensorFlow policy as a `PyPolicy`."""

from typing import Any

import numpy as np
import tensorflow as tf

from .._runtime import configurable
from .._runtime.xla import FlatFunction
from ..specs import Leaf, Nest, nest
from ..specs._checkpointable import Checkpointable
from ..trajectories import PolicyStep, TimeStep
from .py_policy import PyPolicy

__all__ = ["PyTFEagerPolicy"]


@configurable
class PyTFEagerPolicy(PyPolicy, Checkpointable):
    """Takes and gives arrays, for one environment or a batch. It reads the live variables.

    Args:
        policy: A `TFPolicy`, ours or TF-Agents'.
        use_tf_function: Whether to act through a graph, which is several times as fast.
        batch_time_steps: Makes no difference: a time step gets a batch axis if it has none.
    """

    def __init__(
        self, policy: Any, use_tf_function: bool = False, batch_time_steps: bool = True
    ) -> None:
        if isinstance(policy, PyPolicy) or not hasattr(policy, "policy_step_spec"):
            raise TypeError(f"Expected a TensorFlow policy, got {type(policy).__name__}.")
        splitter = getattr(policy, "observation_and_action_constraint_splitter", None)
        specs = policy.time_step_spec, policy.action_spec, policy.policy_state_spec
        super().__init__(*specs, policy.info_spec, splitter)
        self._policy = policy
        action = tf.function(policy.action) if use_tf_function else policy.action

        def act(time_step: TimeStep, state: Nest, seed: int | None) -> Nest:
            return action(time_step, state, **({} if seed is None else {"seed": seed}))

        self._act = FlatFunction(act, xla=False) if use_tf_function else act
        self._dtypes = {path: x.dtype for path, x in nest.named_leaves(self.time_step_spec, "")}

    def _trackable_children(self, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        return {"policy": self._policy}

    def variables(self) -> Nest:
        """The values of the policy's variables."""
        return nest.copy(nest.untracked(self._policy.variables()))

    def _get_initial_state(self, batch_size: int | None) -> Nest:
        return _arrays(self._policy.get_initial_state(batch_size or 1), not batch_size)

    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        time_step = TimeStep(*time_step)
        rows = len(time_step.step_type) if np.ndim(time_step.step_type) else None

        def tensor(value: Leaf, dtype: Any = None) -> tf.Tensor:
            return tf.convert_to_tensor(np.asarray(value if rows else [value], dtype))

        leaves = [tensor(x, self._dtypes.get(path)) for path, x in nest.named_leaves(time_step, "")]
        if policy_state is None or not nest.flatten(policy_state):
            policy_state = self.get_initial_state(rows)
        # TF-Agents' driver gives a single environment the initial state of a batch of one.
        state = nest.map_structure(
            lambda spec, x: tf.constant(np.reshape(x, (rows or 1, *spec.shape)), spec.dtype),
            self.policy_state_spec,
            policy_state,
        )
        step = self._act(nest.pack_as(time_step, leaves), state, seed)
        return PolicyStep(*_arrays(step, not rows))

    def get_state(self) -> Nest:
        """The random stream of one of our policies. TensorFlow hides those of TF-Agents'."""
        return self._policy.get_state() if hasattr(self._policy, "get_state") else ()

    def set_state(self, state: Nest) -> None:
        if hasattr(self._policy, "set_state"):
            self._policy.set_state(state)


def _arrays(tensors: Nest, only_row: bool) -> Nest:
    def array(value: Leaf) -> Leaf:
        return np.array(value)[0, ...] if only_row else np.array(value)

    return nest.map_structure(array, nest.untracked(tensors))
