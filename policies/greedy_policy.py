"""A policy that takes the likeliest action of another."""

from typing import Any

import tensorflow as tf

from .._runtime import configurable, import_optional
from ..specs import Leaf, Nest
from ..trajectories import PolicyStep, TimeStep
from ..trajectories.policy_step import set_log_probability
from .tf_policy import TFPolicy

__all__ = ["GreedyPolicy"]


@configurable
class GreedyPolicy(TFPolicy):
    """Takes the mode of each distribution that `policy.distribution` gives.

    Args:
        policy: One of TF-Agents' TensorFlow policies, or a `TFPolicy` with a `_distribution`.
            A `TFKerasPolicy` has none, and takes `greedy=True` instead.
    """

    def __init__(self, policy: Any, name: str | None = None) -> None:
        if not hasattr(policy, "distribution"):
            raise TypeError(f"Expected a TensorFlow policy, got {type(policy).__name__}.")
        splitter = getattr(policy, "observation_and_action_constraint_splitter", None)
        super().__init__(
            policy.time_step_spec,
            policy.action_spec,
            policy.policy_state_spec,
            policy.info_spec,
            emit_log_probability=policy.emit_log_probability,
            automatic_state_reset=False,  # The wrapped policy knows whether it wants that.
            observation_and_action_constraint_splitter=splitter,
            name=name,
        )
        self._wrapped_policy = policy

    @property
    def wrapped_policy(self) -> Any:
        return self._wrapped_policy

    def _get_initial_state(self, batch_size: int | None) -> Nest:
        return self._wrapped_policy.get_initial_state(batch_size)

    def _action(self, time_step: TimeStep, policy_state: Nest, seed: int | None) -> PolicyStep:
        choices, state, info = self._wrapped_policy.distribution(time_step, policy_state)
        if self.emit_log_probability:
            certain = tf.zeros_like(time_step.step_type, tf.float32)
            info = set_log_probability(info, tf.nest.map_structure(lambda _: certain, choices))
        return PolicyStep(tf.nest.map_structure(_mode, choices), state, info)

    def _distribution(self, time_step: TimeStep, policy_state: Nest) -> PolicyStep:
        tfp = import_optional("tensorflow_probability", "tensorflow-probability[tf]")
        step = self._action(time_step, policy_state, None)
        choices = tf.nest.map_structure(tfp.distributions.Deterministic, step.action)
        return step.replace(action=choices)


def _mode(distribution: Any) -> Leaf:
    try:
        return distribution.mode()
    except NotImplementedError:
        name = type(distribution).__name__
        raise ValueError(f"A greedy action is a mode, and {name} does not define one.") from None
