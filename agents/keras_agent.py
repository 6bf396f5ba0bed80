"""The base of agents whose networks, optimisers and normalisers are registered by name."""

import abc
import hashlib
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import keras
import numpy as np
import tensorflow as tf

from .._runtime.keras_backend import require_tensorflow_backend
from .._runtime.randomness import get_generator_state, set_generator_state
from .._runtime.registration import RemembersArguments
from .._runtime.xla import compiled
from ..policies._keras.layers import Substitution, adaptable_layers, all_layers, constants_of
from ..policies.action_masks import mask_columns, splitter_for
from ..policies.distributions import Distribution
from ..policies.keras_policy import KerasPolicy
from ..policies.py_policy import Splitter
from ..specs import Array, Nest, as_array_specs
from ..specs._checkpointable import Checkpointable
from ..trajectories import TimeStep, Unroll
from ._parts import flat_state, offline_policy
from ._parts.gradient_step import (
    GradientStep,
    JitCompile,
    Optimizer,
    penalty,
    stacked_metrics,
    uses_xla,
)
from ._parts.models import PolicyModel
from ._parts.named_variables import NamedVariables, Network, weights_of
from ._parts.offline_policy import OfflinePolicy
from ._parts.own_copy import TargetNetwork
from ._parts.variables import get_values
from .normalization import RewardScaler, RunningNormalization
from .schedules import Schedule
from .settings import check_flags, scheduled

__all__ = [
    "GradientStep",
    "JitCompile",
    "KerasAgent",
    "OfflinePolicy",
    "Optimizer",
    "penalty",
    "stacked_metrics",
]

_TAKEOVER = "steps_since_takeover"

N = TypeVar("N", bound=Network)
L = TypeVar("L", bound=keras.Layer)


class KerasAgent(RemembersArguments, Checkpointable, abc.ABC):
    """An `Agent` that saves, restores and warm-starts whatever a subclass registers.

    A subclass calls this constructor, registers its parts with the `add_` methods, and calls
    `set_policy`. Its `train` calls `begin_update`, learns, and calls `end_update`.

    Args:
        time_step_spec: The environment's. The reward must be a scalar.
        action_spec: The environment's.

    Attributes:
        observation_spec: That of `time_step_spec`, as `ArraySpec`s.
        action_spec: As `ArraySpec`s.
        policy: The greedy policy.
        collect_policy: The policy that samples.
        schedules: Each setting that follows the progress, as a function of that.
        optional_parts: The networks and normalisers that `init_from` takes only if both agents
            have them. All others must be in both.
        training_arguments: The constructor's arguments that the greedy policy does not depend on.
        wants_action_mask: See `MaskingAgent`. `find_splitter` sets it.
        returns_so_far: Each row's discounted return, for the scaler of `add_reward_scaler`.
        warmup_steps: See `warm_up`.
    """

    warmup_steps = 0
    wants_action_mask = False
    optional_parts: tuple[str, ...] = ("rewards",)
    training_arguments: tuple[str, ...] = ("optimizer", "learning_rate")
    policy: KerasPolicy
    collect_policy: KerasPolicy

    def __init__(self, time_step_spec: TimeStep, action_spec: Nest) -> None:
        require_tensorflow_backend()
        if getattr(reward_spec := time_step_spec.reward, "shape", None) != ():
            algorithm = type(self).__name__.removesuffix("Agent")
            raise ValueError(f"{algorithm} needs a scalar reward, got {reward_spec}.")
        self.observation_spec = as_array_specs(time_step_spec.observation)
        self.action_spec = as_array_specs(action_spec)
        self.schedules: dict[str, Callable[[float], float]] = {}
        self._specs = time_step_spec, action_spec
        self._variables = NamedVariables()
        self._rates: list[tuple[GradientStep, Callable[[float], float]]] = []
        self._generators: dict[str, np.random.Generator] = {}
        self._normalization_layers: list[keras.Layer] = []
        self._statistics_at_first_update: list[bytes] | None = None
        self.returns_so_far = np.zeros(0, np.float32)
        self._first_kernels: list[bytes] | None = None
        self._steps_since_takeover: int | None = None
        self._held_back: tuple[float, list[Array]] | None = None

    def find_splitter(self, given: Splitter | None, use_action_mask: bool) -> Splitter | None:
        """The splitter that was given, or else one for an "action_mask" in the observation."""
        check_flags(use_action_mask=use_action_mask)
        if given is not None or not use_action_mask:
            return given
        splitter = splitter_for(self.observation_spec, self.action_spec)
        self.wants_action_mask = splitter is None and mask_columns(self.action_spec) is not None
        return splitter

    @property
    def trainable_variables(self) -> list[keras.Variable]:
        """All that the optimisers train."""
        return [variable for step, _ in self._rates for variable in step.variables]

    def add_network(self, name: str, network: N) -> N:
        """Registers a built layer or model, or one learned variable, and returns it."""
        self._variables.add_network(name, network)
        if isinstance(network, keras.Layer):
            self._normalization_layers += adaptable_layers(network)
        return network

    def add_target(self, name: str, network: keras.Layer) -> TargetNetwork:
        """Registers and returns a copy of the network, which follows it by `polyak_update`."""
        return self.add_network(name, TargetNetwork(network))

    def add_normalizer(self, name: str, normalizer: L) -> L:
        """Registers and returns a built layer of running statistics, within a network or not."""
        self._variables.add("normalizers", name, weights_of([normalizer]))
        return normalizer

    def add_reward_scaler(
        self, gamma: float, normalize_rewards: bool | None, clip_rewards: bool
    ) -> RewardScaler | None:
        """Registers and returns one, if it is asked for. `None` asks unless rewards are clipped."""
        is_wanted = not clip_rewards if normalize_rewards is None else normalize_rewards
        check_flags(clip_rewards=clip_rewards, normalize_rewards=is_wanted)
        if not is_wanted:
            return None
        scaler = RewardScaler(gamma)
        self.add_normalizer("rewards", scaler.statistics)
        return scaler

    def returns_for(self, rows: int) -> Array:
        """`returns_so_far`, or zeros if the batch has changed its size."""
        is_same = len(self.returns_so_far) == rows
        return self.returns_so_far if is_same else np.zeros(rows, np.float32)

    def add_optimizer(
        self,
        name: str,
        networks: Sequence[Network],
        learning_rate: Schedule,
        optimizer: Optimizer | None = None,
        *,
        epsilon: float = 1e-8,
        max_norm: float = math.inf,
    ) -> GradientStep:
        """Registers and returns an optimiser of these networks.

        See `GradientStep` for `optimizer`, `epsilon` and `max_norm`.
        """
        self._variables.require_registered(weights_of(networks), f"The optimiser {name!r}")
        rate = scheduled("learning_rate", learning_rate)
        step = GradientStep(networks, rate(0.0), optimizer, epsilon=epsilon, max_norm=max_norm)
        self._variables.add("optimizers", name, step.optimizer.variables)
        self.schedules[f"{name}_learning_rate" if self._rates else "learning_rate"] = rate
        self._rates.append((step, rate))
        return step

    def add_variable(self, name: str, variable: keras.Variable) -> keras.Variable:
        """Registers and returns a variable that starts afresh in a warm start, as a count does."""
        self._variables.add("other_variables", name, [variable])
        return variable

    def add_generator(self, name: str, seed: int) -> np.random.Generator:
        """Registers and returns a generator of random numbers."""
        if name in self._generators:
            raise ValueError(f"The agent's generators have one named {name!r} already.")
        generator = self._generators[name] = np.random.default_rng(seed)
        return generator

    def set_policy(
        self,
        model: keras.Model,
        seed: int,
        *,
        splitter: Splitter | None = None,
        exploration: Distribution | None = None,
    ) -> None:
        """Makes `policy` and `collect_policy`.

        Args:
            model: What both run, as `KerasPolicy` describes. Its weights must be registered.
            seed: Fixes the collecting policy's samples.
            splitter: Finds the action mask in an observation.
            exploration: The collecting policy's distribution, if not that of the action spec.
        """
        self.policy, self.collect_policy = (
            KerasPolicy(
                *self._specs,
                model,
                greedy=greedy,
                seed=seed,
                observation_and_action_constraint_splitter=splitter,
                policy_state_spec=model.state_spec if isinstance(model, PolicyModel) else None,
                distribution=None if greedy else exploration,
            )
            for greedy in (True, False)
        )
        self.collect_policy.may_adapt = False  # `begin_update` raises if a layer was adapted.
        self._variables.require_registered(model.weights, "The policy")
        self._first_kernels = self._kernels()
        if exploration is not None:
            self._variables.add("other_variables", "exploration", exploration.variables)

    def check_loss(self, compute_loss: Callable[[], tf.Tensor]) -> None:
        """Runs a user's loss once, so that none of its state is lost.

        Seeds that it draws from are registered. Unregistered weights that it trains are refused.
        """
        with tf.GradientTape() as tape, Substitution() as scope:
            loss = compute_loss()
        frozen = [variable for variable in scope.read.values() if not variable.trainable]
        known = {id(x.value) for x in (*self._variables.network_weights(), *frozen)}
        others = [variable for variable in tape.watched_variables() if id(variable) not in known]
        for variable, gradient in zip(others, tape.gradient(loss, others), strict=True):
            if gradient is not None:
                raise ValueError(
                    f"The loss has the weight {variable.name}, which would be neither trained nor "
                    "saved. Make the loss a Keras layer that holds it, or freeze it."
                )
        if seeds := self._variables.unregistered(x for x, _ in scope.updates.values()):
            self._variables.add("layer_seeds", "captured_by_loss", seeds)

    def compile(
        self, update: Callable[..., Any], jit_compile: JitCompile = True
    ) -> Callable[..., Any]:
        """`update` as one graph, without AutoGraph. Call this once the networks are registered.

        `jit_compile=True` uses XLA except for convolutions on a CPU; "always" has no exception.
        """
        return compiled(update, xla=uses_xla(jit_compile, self._variables.network_weights()))

    @abc.abstractmethod
    def train(self, unroll: Unroll, progress: float = 0.0) -> Mapping[str, float]:
        """Learns from a `[B, T]` unroll of `collect_policy`, and returns metrics to log."""

    def begin_update(self, progress: float) -> None:
        """Sets each optimiser's learning rate for this progress."""
        self._keep_scale_of_fitted_policy()
        self._first_kernels = None
        # Compiling makes these part of the graph.
        constants = constants_of(self._normalization_layers)
        if self._statistics_at_first_update not in (None, constants):
            raise ValueError(
                "A Normalization layer's statistics have changed since the first update. Call "
                "adapt or set_state before training, or build the agent anew."
            )
        self._statistics_at_first_update = constants
        for step, rate in self._rates:
            step.optimizer.learning_rate = rate(progress)

    def _kernels(self) -> list[bytes] | None:
        """The policy's matrices, as long as one of its normalisers has seen no data."""
        if not self._unused_normalizers():
            return None
        weights = self.policy.actor.model.trainable_weights
        return [hashlib.sha1(x.numpy()).digest() for x in weights if len(x.shape) > 1]

    def _unused_normalizers(self) -> list[RunningNormalization]:
        return [layer for layer in self._policy_normalizers() if not layer.count.numpy()]

    def _policy_normalizers(self) -> list[RunningNormalization]:
        layers = all_layers(self.policy.actor.model)
        return [layer for layer in layers if isinstance(layer, RunningNormalization)]

    def _keep_scale_of_fitted_policy(self) -> None:
        """A policy that was fitted by hand, to unscaled observations, must go on getting those."""
        if self._first_kernels is not None and self._kernels() not in (None, self._first_kernels):
            for layer in self._unused_normalizers():
                layer.freeze()
            warnings.warn(
                "The policy's weights were changed before it had any statistics of observations, "
                "so those stay unscaled. To clone with scaling, use BCAgent and init_from.",
                stacklevel=1,
            )

    def warm_up(self, steps: int) -> float:
        """The share of its updates that the policy should take, before `steps` more are counted.

        It is 1, except after `init_from` an offline agent, whose policy a new critic would mislead.
        Then it is 0 for `warmup_steps`, and rises to 1 over as many again.
        """
        if (done := self._steps_since_takeover) is None or not self.warmup_steps:
            return 1.0
        self._steps_since_takeover = done + steps
        return min(1.0, max(0.0, done / self.warmup_steps - 1))

    def hold_policy_back(self, share: float) -> None:
        """Has the next `end_update` keep only this share of the change in the policy's weights."""
        if share < 1:
            self._held_back = share, get_values(self.policy.actor.model.trainable_weights)

    def end_update(self) -> None:
        """Has both policies act on the new weights, even in the middle of a driver's run."""
        if self._held_back is not None:
            (share, before), self._held_back = self._held_back, None
            for weight, old in zip(self.policy.actor.model.trainable_weights, before, strict=True):
                weight.assign(old + share * (weight.numpy() - old))
        self.policy.mark_stale()
        self.collect_policy.mark_stale()

    def get_state(self) -> Nest:
        """All that training changes, as a dict.

        "networks", "normalizers", "optimizers", "other_variables" and "layer_seeds" are each a dict
        from a part's name to a list of arrays. "generators" and "collect_policy" hold the random
        streams, and "returns_so_far" is that attribute.
        """
        self._keep_scale_of_fitted_policy()
        state: Nest = self._variables.get_state() | {
            "generators": {name: get_generator_state(x) for name, x in self._generators.items()},
            "collect_policy": self.collect_policy.get_state(),
            "returns_so_far": self.returns_so_far.copy(),
        }
        if self._steps_since_takeover is not None:
            state[_TAKEOVER] = self._steps_since_takeover
        return state

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`. If its variables do not fit, nothing changes."""
        state = flat_state.migrated(state, self._variables, self._generators)
        self._variables.set_state(state)
        for name, generator in self._generators.items():
            set_generator_state(generator, state["generators"][name])
        self.collect_policy.set_state(state["collect_policy"])
        self.returns_so_far = np.array(state["returns_so_far"])
        self._steps_since_takeover = state.get(_TAKEOVER)
        self._after_assigning()

    def init_from(self, state: Nest) -> None:
        """Takes the networks and normalisers of a `get_state`. All else stays as it is.

        From another kind of offline agent it takes only the policy. An offline policy's statistics
        of observations are frozen, since other ones would make it another policy.
        """
        state = flat_state.migrated_weights(state, self._variables)
        own = self._variables.registered["networks"]
        if offline_policy.KEY in state and state["networks"].keys() != own.keys():
            self._take_over(OfflinePolicy(state))
        else:
            self._variables.set_state(state, ("networks", "normalizers"), self.optional_parts)
        for layer in self._policy_normalizers() if offline_policy.KEY in state else ():
            layer.freeze()
        self._after_assigning()

    def networks_for(self, policy: OfflinePolicy) -> dict[str, Sequence[Array]]:
        """The weights with which this agent's policy acts as an offline agent's, by network."""
        raise ValueError(f"{type(self).__name__} cannot start from an offline agent's policy.")

    def _take_over(self, policy: OfflinePolicy) -> None:
        before = self._variables.get_state()
        taken = {"networks": self.networks_for(policy), "normalizers": policy.normalizers}
        optional = [*before["networks"].keys() - taken["networks"].keys(), "rewards"]
        try:
            self._variables.set_state(taken, ("networks", "normalizers"), optional)
            self._after_assigning()
            policy.require_same_actions(self.policy)
        except ValueError as error:
            self._variables.set_state(before)
            self._after_assigning()
            raise ValueError(f"{error} {policy.advice}") from None
        self._steps_since_takeover = 0

    def _after_assigning(self) -> None:
        self._first_kernels = self._kernels()
        for layer in self._normalization_layers:
            layer.finalize_state()  # A Normalization layer computes with copies of its weights.
        self.collect_policy.refresh()
        self.policy.refresh()
