"""How an offline agent describes its policy, so that another kind of agent can take it over."""

import math

import numpy as np
import tensorflow as tf

from ...policies._keras.actor import input_dtype
from ...policies._keras.export_check import sample_inputs
from ...policies._keras.layers import Substitution
from ...policies.keras_policy import KerasPolicy
from ...specs import Array, Nest, nest

KEY = "offline_policy"
"""The part of an agent's state that holds the description."""

_ROWS = 8
_LEAST_LOG_STD = np.float32(math.log(0.1))


def probe(policy: KerasPolicy) -> tuple[list[Array], Array]:
    """The leaves of some random observations, which hold no data, and the model's results."""
    specs = nest.flatten(policy.actor.visible(policy.time_step_spec.observation))
    generator = np.random.default_rng(0)
    leaves = [sample_inputs(spec, _ROWS, generator) for spec in specs]
    return leaves, _locations(policy, leaves)


def _locations(policy: KerasPolicy, leaves: list[Array]) -> Array:
    """The logits and means, without any deviations."""
    actor = policy.actor
    spec = actor.visible(policy.time_step_spec.observation)
    pairs = zip(leaves, nest.flatten(spec), strict=True)
    inputs = nest.pack_as(spec, [tf.constant(x.astype(input_dtype(own))) for x, own in pairs])
    with Substitution():  # Random layers keep their seeds.
        parameters = np.asarray(actor.model(inputs, training=False))
    parts = getattr(actor.distribution, "parts", [actor.distribution])
    is_location = np.concatenate([np.arange(x.num_parameters) < x.noise_size for x in parts])
    locations: Array = parameters[:, is_location]
    return locations


class OfflinePolicy:
    """The policy in an offline agent's state.

    Attributes:
        encoder: The weights of its encoding.
        actor: Those of its torso and head. A continuous head ends with a kernel and a bias for the
            means, the log standard deviations, and the units of both.
        exploring_actor: The same, with the deviations raised to one at which an agent can learn.
        normalizers: The statistics of observations, by name.
        advice: Says which layers an agent needs to take it over.
    """

    def __init__(self, state: Nest) -> None:
        description = state[KEY]
        self.encoder, self.actor = state["networks"]["encoder"], state["networks"]["actor"]
        self.exploring_actor = [
            np.maximum(x, _LEAST_LOG_STD) if place in description["log_stds"] else x
            for place, x in enumerate(self.actor)
        ]
        self.normalizers = {x: y for x, y in state["normalizers"].items() if x != "rewards"}
        layers, (self._leaves, self._expected) = description["layers"], description["probe"]
        self.advice = "Give it the offline agent's encoder, normalisation and actor_torso."
        if layers:
            norm = ", layer_norm=True" * ("layer_norm" in layers)
            torso = f"Mlp({tuple(layers['hidden_sizes'])}, {layers['activation']!r}{norm})"
            self.advice += f" That is {torso}, which a job uses where actor_torso is None."

    def require_same_actions(self, other: KerasPolicy) -> None:
        """Refuses a policy whose layers have the right shapes, but compute something else."""
        allowed = 1e-3 * abs(self._expected).max()
        if not np.allclose(_locations(other, self._leaves), self._expected, rtol=0, atol=allowed):
            raise ValueError("With the same weights, this agent acts differently.")
