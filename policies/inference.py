"""Two ways to call a TensorFlow function of fixed shapes on arrays, with a snapshot of weights."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import keras
import tensorflow as tf

from ..specs.nest import Array
from .quiet import silenced_stderr

FlatFunction = Callable[[Sequence[tf.Tensor]], Sequence[tf.Tensor]]


class Runner(Protocol):
    """A compiled function. It reads the weights that it was last given, not the variables."""

    def load_weights(self, weights: Sequence[Array]) -> None:
        """Replaces the snapshot."""

    def __call__(self, inputs: Sequence[Array], num_outputs: int) -> list[Array]:
        """The first `num_outputs` results, as new arrays."""


def _with_weights(
    function: FlatFunction,
    inputs: Sequence[tf.Tensor],
    variables: Sequence[keras.Variable],
    weights: Sequence[tf.Tensor],
) -> list[tf.Tensor]:
    with keras.StatelessScope(list(zip(variables, weights, strict=True))):
        return list(function(inputs))


class FunctionRunner:
    """A concrete function: about 300 µs a call, but it runs any model, on every core or a GPU."""

    def __init__(
        self, function: FlatFunction, example: Sequence[Array], variables: Sequence[keras.Variable]
    ) -> None:
        self._snapshot = [tf.Variable(variable.numpy(), trainable=False) for variable in variables]

        def call(*inputs: tf.Tensor) -> list[tf.Tensor]:
            weights = [weight.read_value() for weight in self._snapshot]
            return _with_weights(function, inputs, variables, weights)

        specs = [tf.TensorSpec(array.shape, array.dtype) for array in example]
        self._function = tf.function(call).get_concrete_function(*specs)

    def load_weights(self, weights: Sequence[Array]) -> None:
        for snapshot, weight in zip(self._snapshot, weights, strict=True):
            snapshot.assign(weight)

    def __call__(self, inputs: Sequence[Array], num_outputs: int) -> list[Array]:
        outputs = self._function(*map(tf.constant, inputs))
        return [output.numpy() for output in outputs[:num_outputs]]


class LiteRtRunner:
    """A LiteRT interpreter: a few µs a call. Weights are inputs, so loading them is a copy."""

    def __init__(
        self, function: FlatFunction, example: Sequence[Array], variables: Sequence[keras.Variable]
    ) -> None:
        from ai_edge_litert.interpreter import Interpreter

        count = len(example)

        def call(*arguments: tf.Tensor) -> list[tf.Tensor]:
            return _with_weights(function, arguments[:count], variables, arguments[count:])

        arguments: list[Any] = [*example, *variables]
        specs = [tf.TensorSpec(x.shape, x.dtype, f"input_{i}") for i, x in enumerate(arguments)]
        with silenced_stderr():
            traced = tf.function(call, autograph=False).get_concrete_function(*specs)
            flatbuffer = tf.lite.TFLiteConverter.from_concrete_functions([traced]).convert()
            self._interpreter = Interpreter(model_content=flatbuffer, num_threads=1)
            self._interpreter.allocate_tensors()
        inputs = {d["name"]: d["index"] for d in self._interpreter.get_input_details()}
        slots = [inputs[spec.name] for spec in specs]
        self._input_slots, self._weight_slots = slots[:count], slots[count:]
        self._output_slots = [d["index"] for d in self._interpreter.get_output_details()]

    def load_weights(self, weights: Sequence[Array]) -> None:
        for slot, weight in zip(self._weight_slots, weights, strict=True):
            self._interpreter.set_tensor(slot, weight)

    def __call__(self, inputs: Sequence[Array], num_outputs: int) -> list[Array]:
        interpreter = self._interpreter
        for slot, array in zip(self._input_slots, inputs, strict=True):
            interpreter.set_tensor(slot, array)
        interpreter.invoke()
        return [interpreter.get_tensor(slot) for slot in self._output_slots[:num_outputs]]
