"""Builds TF-Agents' DQN and PPO with plain networks, for `TFAgentsAgent`.

Only the networks and the optimiser are passed, so TF-Agents' own gin bindings, such as
`DqnAgent.gamma`, set the rest.
"""

from collections.abc import Sequence
from typing import Any

from ..._runtime import checked_count, checked_number, configurable
from .loader import tf, tf_agents


@configurable
def tf_agents_dqn(
    time_step_spec: Any,
    action_spec: Any,
    *,
    hidden_sizes: Sequence[int] = (128, 128),
    learning_rate: float = 1e-3,
    decay_steps: int | None = None,
) -> Any:
    """A `DqnAgent` with ReLU layers. Its rate falls to 0 over `decay_steps` updates, if given."""
    if not all(spec.dtype.is_integer for spec in tf.nest.flatten(action_spec)):
        raise ValueError(f"tf_agents_dqn needs a discrete action, got {action_spec}.")
    network = tf_agents.networks.q_network.QNetwork(
        time_step_spec.observation, action_spec, fc_layer_params=_sizes(hidden_sizes)
    )
    return tf_agents.agents.DqnAgent(
        time_step_spec, action_spec, q_network=network, optimizer=_adam(learning_rate, decay_steps)
    )


@configurable
def tf_agents_ppo(
    time_step_spec: Any,
    action_spec: Any,
    *,
    hidden_sizes: Sequence[int] = (64, 64),
    learning_rate: float = 1e-3,
    decay_steps: int | None = None,
) -> Any:
    """A `PPOClipAgent` with tanh layers. Each epoch is one update."""
    networks, observation = tf_agents.networks, time_step_spec.observation
    layers = {"fc_layer_params": _sizes(hidden_sizes), "activation_fn": tf.tanh}
    actor = networks.actor_distribution_network.ActorDistributionNetwork
    return tf_agents.agents.PPOClipAgent(
        time_step_spec,
        action_spec,
        optimizer=_adam(learning_rate, decay_steps),
        actor_net=actor(observation, action_spec, **layers),
        value_net=networks.value_network.ValueNetwork(observation, **layers),
    )


def _sizes(hidden_sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(checked_count("hidden_sizes", size) for size in hidden_sizes)


def _adam(rate: float, decay_steps: int | None) -> Any:
    rate = checked_number("learning_rate", rate, 0)
    optimizers = tf.keras.optimizers
    if decay_steps is not None:
        decay_steps = checked_count("decay_steps", decay_steps)
        rate = optimizers.schedules.PolynomialDecay(rate, decay_steps, end_learning_rate=0.0)
    return optimizers.Adam(rate, jit_compile=False)
