"""The base of agents that learn from recorded data alone."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..policies.distributions import SquashedGaussian, distribution_for
from ..policies.py_policy import Splitter
from ..replay_buffers.replay_buffer import ReplayBuffer
from ..specs import Array, Nest, nest
from ..trajectories import TimeStep, Unroll
from ._parts import offline_policy
from ._parts.models import FreeLogStd, policy_head
from .keras_agent import OfflinePolicy
from .networks import Encoding, Mlp, PolicyModel, Torso
from .off_policy import Minibatch, OffPolicyAgent
from .settings import checked_count, spawn_seeds

__all__ = ["OfflineAgent"]

_HELD_OUT_BATCHES = 40


class OfflineAgent(OffPolicyAgent):
    """An `OffPolicyAgent` that takes its minibatches from `use_data`, and collects nothing.

    A subclass calls `add_actor`, and writes `gradient_step` and `losses`. PPO and SAC can start
    from its policy. The keyword arguments are those of `OffPolicyAgent`.
    """

    def __init__(self, time_step_spec: TimeStep, action_spec: Nest, **settings: Any) -> None:
        unused: dict[str, Any] = {"replay_capacity": 2, "learning_starts": 1}
        super().__init__(time_step_spec, action_spec, **unused | settings)
        self._distribution = distribution_for(self.action_spec)

    def add_actor(
        self, encoding: Encoding, torso: Torso, seed: int, splitter: Splitter | None = None
    ) -> list[keras.Layer]:
        """Registers the networks "encoder" and "actor", returns them, and sets the policy."""
        torso_seed, head_seed, policy_seed = spawn_seeds(seed, 3)
        leaves = encoding.symbolic_leaves()
        encoded = encoding(leaves)
        features = keras.Input(encoded.shape[1:])
        hidden, states, _ = torso(features, seed=torso_seed)
        if states:
            raise ValueError("This agent learns from single steps, so it cannot be recurrent.")
        self._head = keras.Model(features, policy_head(hidden, self._distribution, head_seed))
        self._spreads = [layer for layer in self._head.layers if isinstance(layer, FreeLogStd)]
        self._layers = torso.description if type(torso) is Mlp else None
        networks = [self.add_network("encoder", encoding), self.add_network("actor", self._head)]
        model = PolicyModel(encoding, leaves, self._head(encoded))
        self.set_policy(model, policy_seed, splitter=splitter)
        return networks

    def log_likelihood(self, batch: Minibatch, *, training: bool) -> tf.Tensor:
        """`[N]`: how well the policy fits each recorded action; see `Distribution`."""
        parameters, _ = self.policy.actor.forward(batch.observation, (), training)
        return self._distribution.log_likelihood(parameters, batch.action)

    @abc.abstractmethod
    def losses(self, batch: Minibatch) -> dict[str, tf.Tensor]:
        """Scalars for a minibatch of held-out data, which change nothing.

        A job without an environment keeps the agent with the lowest "loss" as its best. If there is
        none of that name, it keeps the latest.
        """

    def use_data(self, data: ReplayBuffer) -> None:
        """As `OffPolicyAgent`'s. An untrained actor also takes the size of unbounded actions."""
        super().use_data(data)
        parts = getattr(self._distribution, "parts", [self._distribution])
        gaussians = [i for i, part in enumerate(parts) if isinstance(part, SquashedGaussian)]
        for index, layer in zip(gaussians, self._spreads, strict=True):
            if not (parts[index].is_bounded.all() or layer.log_std.numpy().any()):
                sample = data.sample_transitions(1024, generator=np.random.default_rng(0))
                actions = nest.flatten(sample.data.action_step.action)[index].reshape(1024, -1)
                size = np.sqrt(np.mean(np.square(actions, dtype=np.float64), axis=0))
                layer.spread.assign(np.where(parts[index].is_bounded | (size == 0), 1, size))

    def train(self, unroll: Unroll, progress: float | None = None) -> dict[str, float]:
        raise TypeError(f"{type(self).__name__} learns from data: see use_data and train_offline.")

    def train_offline(self, steps: int, progress: float = 0.0) -> dict[str, float]:
        """Takes so many gradient steps on the data, and returns their mean metrics."""
        if self._experience.data is None:
            raise ValueError("Call use_data first.")
        self.follow_schedules(progress, 0)
        return self._take_steps(checked_count("steps", steps), self._most_steps_in_a_call, progress)

    def held_out_losses(self, data: ReplayBuffer) -> dict[str, float]:
        """The means of `losses` over samples of other data, which are the same in every call."""
        generator, totals = np.random.default_rng(0), []
        for _ in range(_HELD_OUT_BATCHES):
            batch = self._experience.draw_from(data, self._batch_size, generator)
            totals.append(self._held_out(batch))
        return {name: float(np.mean([x[name] for x in totals])) for name in totals[0]}

    @functools.cached_property
    def _held_out(self) -> Callable[..., Any]:
        return self.compile(lambda batch: self.losses(self._scaled(batch)), jit_compile=False)

    def networks_for(self, policy: OfflinePolicy) -> dict[str, Sequence[Array]]:
        return {"encoder": policy.encoder, "actor": policy.actor}

    def get_state(self) -> Nest:
        """That of `OffPolicyAgent`, and what another kind of agent needs to take the policy."""
        log_stds = [layer.log_std for layer in self._spreads]
        places = [i for i, x in enumerate(self._head.weights) if any(x is y for y in log_stds)]
        description = {"layers": self._layers, "probe": offline_policy.probe(self.policy)}
        return super().get_state() | {offline_policy.KEY: description | {"log_stds": places}}
