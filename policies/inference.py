"""Two ways to call a TensorFlow function of fixed shapes on arrays, with a snapshot of weights."""

import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import keras
import tensorflow as tf

from ..specs.nest import Array
from .programs import LiteRtProgram, Program, SavedProgram
from .quiet import silenced_stderr

FlatFunction = Callable[[Sequence[tf.Tensor]], Sequence[tf.Tensor]]


class Runner(Program, Protocol):
    """A program compiled in this process."""

    def portable(self) -> Callable[[], Program]:
        """A function that can be pickled, and that loads the same program."""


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

    def portable(self) -> Callable[[], Program]:
        module = tf.Module()
        module.function, module.snapshot = self._function, list(self._snapshot)
        module.captured = list(self._function.variables)
        with silenced_stderr(), tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(module, folder)
            paths = [path for path in Path(folder).rglob("*") if path.is_file()]
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return functools.partial(SavedProgram, files)


class LiteRtRunner(LiteRtProgram):
    """A LiteRT interpreter: a few µs a call. Weights are inputs, so loading them is a copy."""

    def __init__(
        self, function: FlatFunction, example: Sequence[Array], variables: Sequence[keras.Variable]
    ) -> None:
        count = len(example)

        def call(*arguments: tf.Tensor) -> list[tf.Tensor]:
            return _with_weights(function, arguments[:count], variables, arguments[count:])

        arguments: list[Any] = [*example, *variables]
        specs = [tf.TensorSpec(x.shape, x.dtype, f"input_{i}") for i, x in enumerate(arguments)]
        with silenced_stderr():
            traced = tf.function(call, autograph=False).get_concrete_function(*specs)
            flatbuffer = tf.lite.TFLiteConverter.from_concrete_functions([traced]).convert()
        super().__init__(flatbuffer, count)

    def portable(self) -> Callable[[], Program]:
        return functools.partial(LiteRtProgram, self._flatbuffer, self._count)
