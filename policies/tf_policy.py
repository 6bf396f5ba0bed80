"""The base class of policies that run inside a graph."""

import abc
import functools
import inspect
import math
from typing import Any

import numpy as np
import tensorflow as tf

from .._runtime.tf_noise import NoiseStream
from ..specs import Leaf, Nest, SpecError, nest, tensor_spec
from ..specs._array_ops import select
from ..specs._checkpointable import RefusesForeignCheckpoints
from ..specs._tf_rows import conform_rows, require_rows
from ..trajectories import PolicyStep, StepType, TimeStep
from ..trajectories.policy_step import set_log_probability
from . import _tf_specs, _tf_variables
from .py_policy import Splitter

__all__ = ["TFPolicy"]


class TFPolicy(_tf_specs.TFSpecs, RefusesForeignCheckpoints, tf.Module, abc.ABC):  # type: ignore[misc]
    """Maps time steps to actions. Subclasses implement `_action`, as a pure function of noise.

    Or write one TF-Agents' way, with `_action(time_step, policy_state, seed)` or `_distribution`.
    It then draws its own random numbers, has tensor specs, and is tracked as any `tf.Module` is.

    The specs and the splitter are those of `PyPolicy`. The flags apply to TF-Agents' way.

    Args:
        clip: Whether actions are clipped to their bounds.
        emit_log_probability: Whether `info` has the log-probability of each part of the action.
        automatic_state_reset: Whether a row at FIRST acts from the initial state.
        noise_size: N, how many random numbers one action needs.
        seed: Fixes those numbers.
        validate_args: Whether nests and dtypes are checked, and unknown keys dropped.
    """

    _takes_noise = False

    # `tf.Module` would refuse a subclass's own attributes of these names.
    name = _tf_specs.Default(tf.Module.name.fget)
    name_scope = _tf_specs.Default(tf.Module.name_scope.fget)
    submodules = _tf_specs.Default(tf.Module.submodules.fget)
    trainable_variables = _tf_specs.Default(tf.Module.trainable_variables.fget)
    non_trainable_variables = _tf_specs.Default(tf.Module.non_trainable_variables.fget)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        actions = (base._action for base in cls.__mro__ if "_action" in vars(base))  # type: ignore[attr-defined]
        cls._takes_noise = next(x for x in map(_wants_noise, actions) if x is not None)

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Nest,
        policy_state_spec: Nest = (),
        info_spec: Nest = (),
        clip: bool = True,
        emit_log_probability: bool = False,
        automatic_state_reset: bool = True,
        *,
        noise_size: int = 0,
        seed: int | None = None,
        observation_and_action_constraint_splitter: Splitter | None = None,
        validate_args: bool = True,
        name: str | None = None,
    ) -> None:
        if noise_size:
            self._takes_noise = True
        super().__init__(name=name or "policy")
        self._set_specs(
            *(time_step_spec, action_spec, policy_state_spec, info_spec),
            as_tensors=not self._takes_noise,
            with_log_probability=emit_log_probability,
        )
        self.emit_log_probability = self._emit_log_probability = emit_log_probability
        self.observation_and_action_constraint_splitter = observation_and_action_constraint_splitter
        self.validate_args = validate_args
        self._clip, self._automatic_state_reset = clip, automatic_state_reset
        self._noise = NoiseStream(seed, "policy", noise_size)

    def __setattr__(self, name: str, value: Any) -> None:
        # Tracking wraps every dict and list, which our nests would then take for leaves.
        (object if self._takes_noise else tf.Module).__setattr__(self, name, value)

    def _trackable_children(self, save_type: str = "checkpoint", **keywords: Any) -> Any:
        children = super()._trackable_children(save_type, **keywords)
        if self._takes_noise and save_type == "checkpoint":
            if "_saved" not in vars(self):  # A restore needs the same objects each time it asks.
                layers = _tf_variables.layers_of(self)
                weights = _tf_variables.SavedWeights(self.variables(), layers)
                self._saved = {"weights": weights, "stream": _tf_variables.SavedStream(self)}
            children |= self._saved
        return children

    def _action(self, time_step: TimeStep, policy_state: Nest, seed: Any) -> PolicyStep:
        """Chooses an action for each row. The default samples `_distribution`.

        Name the last argument `noise` to get one step of `draw_noise`, `[B, N]`, in its place.
        """
        choices, state, info = self._distribution(time_step, policy_state)
        seeds = np.random.default_rng(seed)
        action = tf.nest.map_structure(
            lambda x: x.sample(seed=None if seed is None else int(seeds.integers(2**31))), choices
        )
        if self.emit_log_probability:
            logs = tf.nest.map_structure(lambda x, value: x.log_prob(value), choices, action)
            info = set_log_probability(info, logs)
        return PolicyStep(action, state, info)

    def _distribution(self, time_step: TimeStep, policy_state: Nest) -> PolicyStep:
        """A step whose action is a nest of TensorFlow Probability's distributions."""
        raise NotImplementedError(f"{type(self).__name__} does not define _distribution().")

    def draw_noise(self, steps: int, rows: int) -> tf.Tensor:
        """The next random numbers, `[steps, rows, N]`: by default, uniform in [0, 1)."""
        return self._noise.take(steps, rows)

    def action(
        self, time_step: TimeStep, policy_state: Nest = (), seed: int | None = None
    ) -> PolicyStep:
        """Chooses actions. `()` means the initial state, and `seed` is that of a TensorFlow op."""
        if self._takes_noise:
            return self._action_from_noise(time_step, policy_state, seed)
        step = PolicyStep(*self._action(*self._inputs(time_step, policy_state), seed=seed))
        spec = self.action_spec
        if self.validate_args:
            _tf_specs.check_structure("action", spec, step.action)
            _tf_specs.check_structure("policy_step", self.policy_step_spec, step)
        if self._clip:
            step = step.replace(action=tf.nest.map_structure(_tf_specs.clipped, spec, step.action))
        if self.validate_args:
            tf.nest.map_structure(_tf_specs.check_action_dtype, spec, step.action)
        return step

    def distribution(self, time_step: TimeStep, policy_state: Nest = ()) -> PolicyStep:
        """Like `action`, with distributions in place of actions, and log-probabilities of 0."""
        step = PolicyStep(*self._distribution(*self._inputs(time_step, policy_state)))
        if self.emit_log_probability:
            zeros = tf.nest.map_structure(lambda _: tf.zeros(()), self.action_spec)
            step = step.replace(info=set_log_probability(step.info, zeros))
        return step

    def _inputs(self, time_step: TimeStep, state: Nest) -> tuple[TimeStep, Nest]:
        has_state = state is not None and bool(tf.nest.flatten(state))
        if self.validate_args:
            time_step = _tf_specs.pruned(self.time_step_spec, time_step)
            _tf_specs.check_structure("time_step", self.time_step_spec, time_step)
            if has_state:
                state = _tf_specs.pruned(self.policy_state_spec, state)
                _tf_specs.check_structure("policy_state", self.policy_state_spec, state)
        if tf.nest.flatten(self.policy_state_spec) and (
            self._automatic_state_reset or not has_state
        ):
            first = tf.equal(time_step.step_type, StepType.FIRST)
            first = first[:, 0] if first.shape.rank > 1 else first
            rows = (first.shape[0] or tf.shape(first)[0]) if first.shape.rank else None
            initial = nest.untracked(self.get_initial_state(rows))
            state = select(first, initial, nest.untracked(state)) if has_state else initial
        return time_step, state

    def _action_from_noise(self, time_step: TimeStep, state: Nest, seed: int | None) -> PolicyStep:
        outer = tf.convert_to_tensor(time_step.step_type).shape
        if not outer.is_fully_defined():
            raise SpecError("step_type", "a batch of known size, [B]", f"shape {outer}")
        rows = math.prod(outer)
        time_step = _tf_specs.pruned(self.time_step_spec, TimeStep(*time_step))
        if outer.rank != 1:
            time_step, state = _with_outer((time_step, state or ()), outer.rank, [rows])
        time_step = conform_rows(self.time_step_spec, time_step, "time_step", rows)
        if self.observation_and_action_constraint_splitter is not None:
            require_rows(self.has_choice(time_step), "action mask", "an allowed action")
        if seed is not None:
            key = tf.random.uniform((), 0, 2**62, tf.int64, seed)
            self._noise.set_state({"key": key, "counter": np.int64(0)})
        step = self.decide(time_step, self.starting_state(state, rows), self.draw_noise(1, rows)[0])
        return step if outer.rank == 1 else PolicyStep(*_with_outer(step, 1, outer))

    def decide(self, time_step: TimeStep, policy_state: Nest, noise: tf.Tensor) -> PolicyStep:
        """`action` for `[B]` rows, as a pure function unless it is written TF-Agents' way."""
        if self._takes_noise:
            step = self._action(time_step, policy_state, noise)
        else:
            step = self.action(time_step, policy_state)
        if getattr(step, "_fields", None) != PolicyStep._fields:
            raise SpecError("policy's result", "a PolicyStep", type(step).__name__)
        names = "action", "policy_state", "policy_info"
        fields = zip(self.policy_step_spec, step, names, strict=True)
        return PolicyStep(*(conform_rows(*field, noise.shape[0]) for field in fields))

    def has_choice(self, time_step: TimeStep) -> tf.Tensor:
        """bool `[B]`: whether the mask, if any, allows an action or the episode is over."""
        rows = time_step.step_type.shape[0]
        if self.observation_and_action_constraint_splitter is None:
            return tf.ones([rows], tf.bool)
        _, mask = self.observation_and_action_constraint_splitter(time_step.observation)
        return (
            tf.reduce_any(tf.reshape(tf.cast(mask, tf.bool), [rows, -1]), 1) | time_step.is_last()
        )

    def get_initial_state(self, batch_size: int | None) -> Nest:
        """The state at the start of an episode, `[B, ...]`: by default, zeros."""
        return self._get_initial_state(batch_size)

    def _get_initial_state(self, batch_size: int | None) -> Nest:
        outer = None if batch_size is None else [batch_size]
        return tensor_spec.zero_spec_nest(self.policy_state_spec, outer)

    def starting_state(self, policy_state: Nest, rows: int) -> Nest:
        """`policy_state` as tensors that match the specs, or the initial state if it is `()`."""
        if policy_state is None or (type(policy_state) is tuple and not policy_state):
            policy_state = self.get_initial_state(rows)
        return conform_rows(self.policy_state_spec, policy_state, "policy_state", rows)

    def variables(self) -> tuple[Any, ...]:
        """Those of the policy and of the networks and policies that it holds."""
        return _tf_variables.variables_of(self)

    def update(
        self,
        policy: Any,
        tau: float = 1.0,
        tau_non_trainable: float | None = None,
        sort_variables_by_name: bool = False,
    ) -> Any:
        """Moves the variables a share `tau` of the way to those of another policy."""
        by_name = functools.partial(sorted, key=lambda x: x.name)
        order: Any = by_name if sort_variables_by_name else list
        if own := order(self.variables()):
            rest = tau if tau_non_trainable is None else tau_non_trainable
            _tf_variables.blend(order(policy.variables()), own, tau, rest)
        return tf.no_op()

    def get_state(self) -> Nest:
        """The random stream. Any weights belong to the model."""
        return self._noise.get_state()

    def set_state(self, state: Nest) -> None:
        """Continues from a result of `get_state`."""
        self._noise.set_state(state)


def _wants_noise(action: Any) -> bool | None:
    """Whether an `_action` lacks TF-Agents' keyword `seed`; `None` if it may just pass that on."""
    parameters = inspect.signature(action).parameters
    kinds = [x.kind for x in parameters.values()]
    if "seed" in parameters:
        return False
    has_third = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) > 3
    return True if has_third or inspect.Parameter.VAR_KEYWORD not in kinds else None


def _with_outer(values: Nest, rank: int, outer: Any) -> Nest:
    """Reshapes the first `rank` axes of each leaf to `outer`."""

    def reshape(value: Leaf) -> tf.Tensor:
        return tf.reshape(value, [*outer, *np.shape(value)[rank:]])

    return nest.map_structure(reshape, nest.untracked(values))
