"""A policy that runs a Keras model at a few microseconds a step."""

import logging
import math
import threading
import zlib
from collections.abc import Sequence
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from .._runtime import configurable
from ..specs import Array, ArraySpec, BoundedArraySpec, Nest, array_spec, conforming, nest
from ..specs._checkpointable import Checkpointable
from ..trajectories import PolicyStep, TimeStep
from ._block_sampler import BlockSampler
from ._driver_run import CURRENT_RUN
from ._keras.actor import Actor, input_dtype
from ._keras.inference import FunctionRunner, LiteRtRunner, Runner
from ._keras.layers import adaptable_layers, changed_by, compute_dtypes, constants_of
from ._keras.replica import Replica
from ._keras.stepper import Stepper, build_stepper
from ._tf_variables import SavedWeights
from .distributions import FORBIDDEN, Distribution
from .py_policy import PyPolicy, Splitter

__all__ = ["KerasPolicy"]

Backend = Literal["auto", "litert", "function"]

LITERT_MAX_WEIGHTS = 250_000
"""LiteRT lays the weights out anew on every call, which outweighs its gain in larger models."""
LITERT_MAX_OBSERVATION_SIZE = 4096
"""Larger observations are images, and convolutions are faster in TensorFlow."""

_ONE_ROW = (1,)
_log = logging.getLogger(__name__)
_compiling = threading.RLock()  # Policies may share a model, and all share the converter.


@configurable
class KerasPolicy(PyPolicy, Checkpointable):
    """Draws actions from the distribution that a Keras model describes.

    The model maps a batch of observations to `[B, P]` parameters:

    * a discrete action: one logit for each value;
    * a multi-discrete action: those of each element in turn;
    * a continuous action of D elements: D means, then D log standard deviations, of a Gaussian
      that tanh squashes into the bounds;
    * a nest of actions: those of each leaf in turn, dict keys in sorted order.

    A recurrent model maps `[observation, state]` to `[parameters, next_state]`.

    The policy acts on the model's current weights. Within a driver's `run` or `unroll` it reads
    them only once, which is much faster. `info` holds the action's "log_probability", and for a
    continuous one the sample before tanh, "unsquashed_action". Threads may share a policy: their
    calls take turns.

    Args:
        model: A Keras 3 model, called with `training=False`.
        greedy: Whether to take the likeliest action (the squashed mean) instead of sampling.
        seed: Fixes the stream of samples, which is the same on both backends.
        observation_and_action_constraint_splitter: Splits an observation, given as tensors, into
            the model's input and a mask with one entry for each logit.
        policy_state_spec: The recurrent state, which starts as zeros. It is read from the inputs
            of a functional model; a subclassed model needs it given.
        distribution: Replaces the distribution that the action spec implies.
        backend: "litert", "function" (a concrete function), or "auto": LiteRT for a small model in
            float32 that draws no random numbers, if it converts and agrees with Keras.

    Attributes:
        actor: The same computation, on tensors.
        may_adapt: Whether training may `adapt` a `Normalization` layer of the model. If not,
            overlap needs no second agent to keep the policy fixed during an update.
    """

    may_adapt = True

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        model: keras.Model,
        *,
        greedy: bool = False,
        seed: int | None = None,
        observation_and_action_constraint_splitter: Splitter | None = None,
        policy_state_spec: Nest = None,
        distribution: Distribution | None = None,
        backend: Backend = "auto",
    ) -> None:
        if backend not in ("auto", "litert", "function"):
            raise ValueError(f"backend must be 'auto', 'litert' or 'function', got {backend!r}.")
        splitter = observation_and_action_constraint_splitter
        observation_spec = array_spec.as_array_specs(time_step_spec.observation)
        self.actor = Actor(
            observation_spec,
            array_spec.as_array_specs(action_spec),
            model,
            splitter=splitter,
            state_spec=policy_state_spec,
            distribution=distribution,
        )
        state_spec, info_spec = self.actor.state_spec, self.actor.info_spec
        super().__init__(time_step_spec, action_spec, state_spec, info_spec, splitter)
        self._variables = [*model.weights, *self.actor.distribution.variables]
        self._adaptable = adaptable_layers(model)
        self._saved_weights = SavedWeights(self._variables, [model])
        self._greedy = greedy
        self._may_fall_back = backend == "auto"
        self._seeds = changed_by(lambda: self.actor.forward(*self.actor.example))
        if backend == "auto":
            backend = "function" if self._seeds else _backend_by_size(model, observation_spec)
        elif backend == "litert" and self._seeds:
            raise ValueError("The model draws random numbers, which LiteRT would freeze.")
        self._backend = backend
        self._noise = self._new_noise(seed)
        self._steppers: dict[tuple[int, ...], Stepper] = {}
        self._runners: list[Runner] = []
        self._replicas: dict[int, Replica] = {}
        self._constants: list[bytes] = []
        self._lock = threading.RLock()  # A compiled program has one set of inputs and outputs.
        self.refresh()

    def __getstate__(self) -> dict[str, Any]:
        """A copy compiles for itself, so that it shares no program with the original."""
        return vars(self) | {"_lock": None, "_steppers": {}, "_runners": [], "_replicas": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @property
    def backend(self) -> str:
        """Either "litert" or "function". A fall-back shows after the first action."""
        return self._backend

    def refresh(self) -> None:
        """Reads the model's weights, and keeps them until the driver's current run ends."""
        with self._lock:
            weights = [_read(variable.value) for variable in self._variables]
            for variable, weight in zip(self._variables, weights, strict=True):
                if not np.isfinite(weight).all():
                    raise FloatingPointError(f"The model's weight {variable.path} is not finite.")
            constants = constants_of(self._adaptable)
            if constants != self._constants:
                self._constants, self._steppers, self._runners = constants, {}, []
                self._replicas = {}
            self._load_weights(weights)

    def _load_weights(self, weights: list[Array]) -> None:
        for runner in self._runners:
            runner.load_weights(weights)
        self._weights, self._read_in_run = weights, CURRENT_RUN.get()

    def _follow_model(self) -> None:
        """Refreshes only if a weight has changed, as looking costs less than loading."""
        pairs = zip(self._variables, self._weights, strict=True)
        changed = any(_read(x.value).tobytes() != weight.tobytes() for x, weight in pairs)
        if changed or constants_of(self._adaptable) != self._constants:
            self.refresh()
        self._read_in_run = CURRENT_RUN.get()

    def mark_stale(self) -> None:
        """Has the next action read the weights again, even within a driver's run."""
        with self._lock:  # Or a refresh that has read the old weights could undo this.
            self._read_in_run = None

    def get_state(self) -> Nest:
        """The random stream. The weights belong to the model."""
        with self._lock:
            return self._noise.get_state()

    def set_state(self, state: Nest) -> None:
        with self._lock:
            self._noise.set_state(state)

    def _trackable_children(self, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        return {"weights": self._saved_weights}

    def draw_seed(self) -> int:
        """A seed for a twin, from the policy's own stream, so that no two twins sample alike."""
        with self._lock:
            return 0 if self._greedy else zlib.crc32(self._noise.sample(_ONE_ROW).tobytes())

    def replica(self, batch_size: int) -> Replica:
        """A stand-in for another process. It stays the same object until it must be sent anew."""
        if batch_size not in self._replicas:
            with _compiling:
                load = self._build_runner(batch_size).portable()
            self._replicas[batch_size] = Replica(self, load, batch_size)
        return self._replicas[batch_size]

    def weights_and_noise(self, batch_size: int, length: int) -> tuple[list[Array], Array | None]:
        """For replicas: the weights of the last `refresh`, and any next noise `[T, B, N]`."""
        if self._greedy:
            return self._weights, None
        return self._weights, np.stack([self._noise.sample((batch_size,)) for _ in range(length)])

    def _new_noise(self, seed: int | None) -> BlockSampler:
        distribution = self.actor.distribution
        return BlockSampler(distribution.draw_noise, seed, distribution.noise_size)

    @conforming
    def _action(
        self, time_step: TimeStep, policy_state: Nest, seed: int | None = None
    ) -> PolicyStep:
        outer = tuple(getattr(time_step.step_type, "shape", ()))
        with self._lock:
            if (run := CURRENT_RUN.get()) is None or run is not self._read_in_run:
                self._follow_model()
            stepper = self._steppers.get(outer) or self._build_stepper(outer)
            if self._greedy:
                return stepper(time_step, policy_state, None)
            noise = self._noise if seed is None else self._new_noise(seed)
            return stepper(time_step, policy_state, noise.sample(outer or _ONE_ROW))

    def _build_stepper(self, outer: tuple[int, ...]) -> Stepper:
        """Compiles the model for one batch size."""
        if len(outer) > 1:
            raise ValueError(f"Expected one time step, single or batched, got outer axes {outer}.")
        batch_size = outer[0] if outer else None
        with _compiling:
            runner = self._build_runner(batch_size or 1)
        runner.load_weights(self._weights)
        self._runners.append(runner)
        masked = self.observation_and_action_constraint_splitter is not None
        self._steppers[outer] = build_stepper(self, runner, batch_size, masked=masked)
        return self._steppers[outer]

    def _flat_decide(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """`Actor.decide`, from and to flat lists."""
        arguments = nest.structure((self.time_step_spec.observation, self.policy_state_spec))
        observation, state = arguments.unflatten(inputs[: arguments.num_leaves])
        return nest.flatten(
            self.actor.decide(observation, state, None if self._greedy else inputs[-1])
        )

    def _build_runner(self, batch_size: int) -> Runner:
        generator = np.random.default_rng(0)
        specs = nest.flatten((self.time_step_spec.observation, self.policy_state_spec))
        example = [_example(spec, batch_size, generator) for spec in specs]
        if not self._greedy:
            example.append(self.actor.distribution.draw_noise(generator, (batch_size,)))
        runner: Runner | None = None
        if self._backend == "litert":
            try:
                runner = self._checked_litert(example)
            except Exception as error:  # The converter fails in many ways, with no common class.
                if not self._may_fall_back:
                    raise ValueError(f"The model does not run on LiteRT: {error}") from error
                cause = str(error).strip().partition("\n")[0][:200]
                _log.warning("KerasPolicy takes its slower path, as LiteRT failed: %s", cause)
                self._backend = "function"
        if runner is None:
            seeds = [seed.numpy() for seed in self._seeds]
            runner = FunctionRunner(self._flat_decide, example, self._variables)
            for seed, value in zip(self._seeds, seeds, strict=True):
                seed.assign(value)  # Or a resumed run, which compiles again, would differ.
        _log.info("KerasPolicy runs batches of %d on the %s backend.", batch_size, self._backend)
        return runner

    def _checked_litert(self, example: list[Array]) -> Runner:
        variables = self._variables
        runner = LiteRtRunner(self._flat_decide, example, variables)
        runner.load_weights([variable.numpy() for variable in variables])
        expected = self._flat_decide([tf.constant(array) for array in example])
        for target, array in zip(runner.inputs, example, strict=True):
            target[...] = array
        runner.run()
        # Rounding may tip a choice, so compare what the choice is made from: state and parameters.
        actions, states = (len(nest.flatten(s)) for s in (self.action_spec, self.policy_state_spec))
        for index in (*range(actions, actions + states), -1):
            # The converter turns -inf into the lowest float, which rules an action out as well.
            ours, theirs = (np.maximum(x[index], FORBIDDEN) for x in (runner.outputs, expected))
            if not np.allclose(ours, theirs, rtol=1e-3, atol=1e-4):
                raise ValueError("its results differ from those of Keras")
        return runner


def _read(variable: tf.Variable) -> Array:
    """A copy of its value, without the name scope and extra op of `variable.numpy()`."""
    if type(variable).__name__ == "ResourceVariable":  # A distributed one has no single handle.
        variable = tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype)
    return np.asarray(variable.numpy())


def _backend_by_size(model: keras.Model, observation_spec: Nest) -> Backend:
    weights = sum(math.prod(weight.shape) for weight in model.weights)
    observed = sum(math.prod(spec.shape) for spec in nest.flatten(observation_spec))
    small = weights <= LITERT_MAX_WEIGHTS and observed <= LITERT_MAX_OBSERVATION_SIZE
    return "litert" if small and compute_dtypes(model) <= {"float32"} else "function"


def _example(spec: ArraySpec, batch_size: int, generator: np.random.Generator) -> Array:
    """A batch of small values within the spec's bounds."""
    bounds = BoundedArraySpec.from_spec(spec)
    values = generator.uniform(
        -1 if array_spec.is_continuous(spec) else 0, 2, (batch_size, *spec.shape)
    )
    example: Array = np.clip(values, bounds.minimum, bounds.maximum).astype(input_dtype(spec))
    return example
