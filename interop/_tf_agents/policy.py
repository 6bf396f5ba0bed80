"""A TensorFlow policy of TF-Agents as one of our `PyPolicy`s."""

from typing import Any

import numpy as np

from ...policies.py_policy import PyPolicy
from ...specs import Nest, nest
from ...trajectories import PolicyStep, TimeStep
from .loader import tf, tf_agents
from .records import from_tf_agents, to_tf_agents


class CompiledPolicy(PyPolicy):
    """Unlike `PyTFEagerPolicy`, serves single environments and batches of any size, in one graph.

    It reads the policy's live variables, so it needs no `refresh`.
    """

    def __init__(self, policy: Any) -> None:
        specs = policy.time_step_spec, policy.action_spec, policy.policy_state_spec
        super().__init__(*from_tf_agents((*specs, policy.info_spec)))
        self._policy = policy
        inputs = to_tf_agents((self.time_step_spec, self.policy_state_spec), tensors=True)
        self._act = tf.function(
            lambda time_step, state: policy.action(time_step, state),
            input_signature=tf_agents.specs.tensor_spec.add_outer_dims_nest(inputs, (None,)),
            autograph=False,
        )

    def _get_initial_state(self, batch_size: int | None) -> Nest:
        state = from_tf_agents(self._policy.get_initial_state(batch_size or 1))
        return state if batch_size else _only_row(state)

    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        if seed is not None:
            raise ValueError("A compiled TF-Agents policy takes no seed for a single action.")
        rows = len(time_step.step_type) if np.ndim(time_step.step_type) else None
        if not nest.flatten(policy_state):
            has_state = nest.flatten(self.policy_state_spec)
            policy_state = self.get_initial_state(rows) if has_state else self.policy_state_spec
        inputs = time_step, policy_state
        if rows is None:
            inputs = nest.stack([inputs])
        step: PolicyStep = from_tf_agents(self._act(*to_tf_agents(inputs)))
        return step if rows else PolicyStep(*_only_row(step))


def _only_row(batch: Nest) -> Nest:
    return nest.map_structure(lambda leaf: leaf[0], batch)
