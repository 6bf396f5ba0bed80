"""A Keras model as a pure function from observations to actions."""

import math
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ..._runtime.keras_backend import require_tensorflow_backend
from ...specs import ArraySpec, Nest, as_array_specs, nest
from ...specs.array_spec import is_continuous, zeros_nest
from ...trajectories.policy_step import LOG_PROBABILITY, UNSQUASHED_ACTION
from .._tf_masks import choices, flat_mask
from ..action_masks import mask_columns
from ..distributions import FORBIDDEN, Distribution, distribution_for
from ..py_policy import Splitter


class Decision(NamedTuple):
    """What an `Actor` works out for a batch of observations.

    Attributes:
        action: `[B, ...]`.
        state: The state after the action.
        info: As `Actor.info_spec` describes.
        has_choice: bool `[B]`, whether the mask allowed any action, or `[B, K]` for each of an
            action's K elements; `()` without a mask.
        parameters: `[B, P]`, of the distribution.
    """

    action: Nest
    state: Nest
    info: dict[str, Nest]
    has_choice: Nest
    parameters: tf.Tensor


class Actor:
    """Runs a model on batched tensors, applies the action mask, and samples.

    See `KerasPolicy` for the arguments and for what a model takes and returns.

    Attributes:
        state_spec: The specs of the recurrent state; `()` if there is none.
        mask_columns: Where a mask has the values of each element of the action, if that is known.
        example: An observation and a state of zeros, for two rows.
        info_spec: The log-probability of the action, even if that was not sampled; and for
            continuous actions, the sample before squashing, from which it can be worked out anew.
    """

    def __init__(
        self,
        observation_spec: Nest,
        action_spec: Nest,
        model: keras.Model,
        *,
        splitter: Splitter | None = None,
        state_spec: Nest = None,
        distribution: Distribution | None = None,
    ) -> None:
        if not isinstance(model, keras.Layer):
            raise TypeError(f"model must be a Keras 3 model, got {type(model).__name__}.")
        require_tensorflow_backend()
        self.model = model
        self.distribution = distribution or distribution_for(action_spec)
        self._nested_action = not nest.structure(action_spec).is_leaf()
        self._splitter = splitter
        columns = None if splitter is None else mask_columns(action_spec)
        fits = columns is not None and columns[-1, -1] + 1 == self.distribution.num_parameters
        self.mask_columns = columns if fits else None
        self.info_spec = {LOG_PROBABILITY: ArraySpec((), np.float32, LOG_PROBABILITY)}
        if self.distribution.is_continuous:
            self.info_spec[UNSQUASHED_ACTION] = nest.map_structure(
                lambda spec: ArraySpec(spec.shape, input_dtype(spec), None), action_spec
            )
        if splitter is not None and self.distribution.is_continuous:
            raise ValueError(f"An action mask needs discrete actions, got {action_spec}.")
        self._declared_input = _declared_input(model)
        observation = nest.map_structure(tf.constant, zeros_nest(observation_spec, (2,)))
        if state_spec is None:
            state_spec = _extra_input_specs(self._declared_input, self.visible(observation))
        self.state_spec = as_array_specs(state_spec)
        # This builds the model if need be, and reports a wrong output now, not at the first step.
        self.example = (
            observation,
            nest.map_structure(tf.constant, zeros_nest(self.state_spec, (2,))),
        )
        self.forward(*self.example)

    def visible(self, observation: Nest) -> Nest:
        """The part of an observation that the model sees."""
        return observation if self._splitter is None else self._splitter(observation)[0]

    def forward(
        self, observation: Nest, state: Nest, training: bool = False
    ) -> tuple[tf.Tensor, Nest]:
        """The distribution's parameters `[B, P]`, masked, and the next state."""
        outputs = self.model(self._model_input(self.visible(observation), state), training=training)
        if nest.flatten(self.state_spec):
            outputs, state = self._split_outputs(outputs)
        if isinstance(outputs, dict) and len(outputs) > 1 and not self._nested_action:
            raise ValueError(
                f"The model returns a dict of {list(outputs)}, whose order is ambiguous. "
                f"Return one tensor, or a list: {self.distribution.layout}."
            )
        parts = [_flatten_rows(tf.cast(leaf, tf.float32)) for leaf in nest.flatten(outputs)]
        parameters = parts[0] if len(parts) == 1 else tf.concat(parts, axis=1)
        self._check_width("The model returns", parameters, self.distribution.layout)
        return self.masked(parameters, observation), state

    def masked(self, parameters: tf.Tensor, observation: Nest) -> tf.Tensor:
        """`parameters`, with the actions that the observation's mask forbids ruled out."""
        if self._splitter is None:
            return parameters
        return tf.where(self.allowed(observation), parameters, FORBIDDEN)

    def decide(self, observation: Nest, state: Nest, noise: tf.Tensor | None) -> Decision:
        """Samples with `noise`, or acts greedily without."""
        parameters, state = self.forward(observation, state)
        sample = self.distribution.sample(parameters, noise)
        info = {LOG_PROBABILITY: self.distribution.log_probability(parameters, sample)}
        if self.distribution.is_continuous:
            info[UNSQUASHED_ACTION] = sample
        has_choice = ()
        if self._splitter is not None:
            has_choice = choices(self.allowed(observation), self.mask_columns)
        return Decision(self.distribution.squash(sample), state, info, has_choice, parameters)

    def allowed(self, observation: Nest) -> tf.Tensor:
        """The observation's mask, as bool `[B, P]`."""
        assert self._splitter is not None
        mask = flat_mask(self._splitter(observation)[1])
        self._check_width("The action mask has", mask, "one for each logit")
        return mask

    def _check_width(self, subject: str, rows: tf.Tensor, layout: str) -> None:
        width, expected = rows.shape[1], self.distribution.num_parameters
        if width != expected:
            raise ValueError(
                f"{subject} {width} numbers for each observation, "
                f"but the action spec needs {expected}: {layout}."
            )

    def _model_input(self, observation: Nest, state: Nest) -> Nest:
        declared = self._declared_input
        recurrent = bool(nest.flatten(self.state_spec))
        if declared is None:
            if isinstance(self.model, keras.Sequential):  # It takes one tensor.
                observation = _arrange(observation, None)
            return [observation, state] if recurrent else observation
        if not recurrent:
            return _arrange(observation, declared)
        states = nest.pack_as(declared[1:], nest.structure(self.state_spec).flatten_up_to(state))
        return type(declared)([_arrange(observation, declared[0]), *states])

    def _split_outputs(self, outputs: Nest) -> tuple[Nest, Nest]:
        expected = [spec.shape for spec in nest.flatten(self.state_spec)]
        states = nest.flatten(outputs[1:]) if isinstance(outputs, list | tuple) else []
        got = [tuple(state.shape[1:]) for state in states]
        if got != expected:
            raise ValueError(
                f"The model takes a state of shapes {expected} after the observation, so it must "
                f"return (parameters, next state) with the same shapes; its state has {got}."
            )
        return outputs[0], nest.pack_as(self.state_spec, states)


def input_dtype(spec: ArraySpec) -> np.dtype[np.generic]:
    """The dtype in which a model takes a value: its own, except that floats are float32."""
    return np.dtype(np.float32) if is_continuous(spec) else spec.dtype


def _flatten_rows(tensor: tf.Tensor) -> tf.Tensor:
    return (
        tensor if tensor.shape.rank == 2 else tf.reshape(tensor, [-1, math.prod(tensor.shape[1:])])
    )


def fitted(observation: Nest, model: object) -> Nest:
    """An observation in the containers that a sequential or functional model takes."""
    is_graph = isinstance(model, keras.Sequential | keras.Function)
    return _arrange(observation, _declared_input(model)) if is_graph else observation


def _declared_input(model: keras.Model) -> Nest:
    """The symbolic inputs of a functional model; `None` for a subclassed one."""
    if isinstance(model, keras.Sequential) and model.built and model._functional is not None:
        model = model._functional
    if not isinstance(model, keras.Function):
        return None
    # Keras tracks containers with subclasses of its own; rebuild them as plain ones.
    return keras.tree.map_structure(lambda tensor: tensor, model.input)


def _extra_input_specs(declared: Nest, observation: Nest) -> Nest:
    """The specs of the inputs that follow the observation, which are the recurrent state."""
    if not isinstance(declared, list | tuple):
        return ()
    if len(nest.flatten(declared)) <= len(nest.flatten(observation)):
        return ()
    state = declared[1] if len(declared) == 2 else tuple(declared[1:])
    return nest.map_structure(lambda x: ArraySpec(x.shape[1:], x.dtype, None), state)


def _arrange(observation: Nest, declared: Nest) -> Nest:
    """Puts an observation into the containers that a model declares, if there is just one way."""
    leaves = nest.flatten(observation)
    if len(leaves) == 1 and not isinstance(declared, dict | list | tuple):
        return leaves[0]
    if isinstance(observation, list | tuple) and isinstance(declared, list | tuple):
        return type(declared)(observation)
    return observation
