"""Two ways to compile a TensorFlow function of fixed shapes, with a snapshot of its weights."""

import functools
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..._runtime.machine import count_cores
from ..._runtime.quiet import without_logged_notices, without_native_notices
from ...specs import Array
from .layers import Substitution
from .programs import FunctionProgram, LiteRtProgram, Program

FlatFunction = Callable[[Sequence[tf.Tensor]], Sequence[tf.Tensor]]

_PRODUCTS_FOR_A_THREAD = 2**21
"""Rows times weights, about 100 µs of work. For less, another thread costs more than it saves."""


def with_weights(
    function: FlatFunction,
    inputs: Sequence[tf.Tensor],
    variables: Sequence[keras.Variable],
    weights: Sequence[tf.Tensor],
) -> list[tf.Tensor]:
    """Calls `function` on `weights`. The seeds of random layers move on, as in any other call."""
    with Substitution(zip(variables, weights, strict=True)) as scope:
        results = list(function(inputs))
    for variable, value in scope.updates.values():
        if not any(variable is weight for weight in variables):
            variable.assign(value)
    return results


class FunctionRunner(FunctionProgram):
    """Traces `function`, for inputs like `example`, to a concrete function."""

    def __init__(
        self, function: FlatFunction, example: Sequence[Array], variables: Sequence[keras.Variable]
    ) -> None:
        snapshot = [tf.Variable(variable.numpy(), trainable=False) for variable in variables]

        def call(*inputs: tf.Tensor) -> list[tf.Tensor]:
            weights = [weight.read_value() for weight in snapshot]
            return with_weights(function, inputs, variables, weights)

        specs = [tf.TensorSpec(array.shape, array.dtype) for array in example]
        try:
            traced = tf.function(call, autograph=False).get_concrete_function(*specs)
        except TypeError:  # Only Python that branches on a tensor needs AutoGraph, which is slow.
            traced = tf.function(call).get_concrete_function(*specs)
        module = tf.Module()
        module.function, module.snapshot = traced, list(snapshot)
        module.captured = list(traced.variables)
        results = traced(*map(tf.constant, example))
        super().__init__(module, example, [result.numpy() for result in results])

    def portable(self) -> Callable[[], Program]:
        """A function that can be pickled, and that loads the same program."""
        with without_logged_notices(), tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(self._module, folder)
            paths = [path for path in Path(folder).rglob("*") if path.is_file()]
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return functools.partial(FunctionProgram.from_files, files, self.inputs, self.outputs)


class LiteRtRunner(LiteRtProgram):
    """Converts `function`, for inputs like `example`, to LiteRT with the weights as inputs."""

    def __init__(
        self, function: FlatFunction, example: Sequence[Array], variables: Sequence[keras.Variable]
    ) -> None:
        count = len(example)

        def call(*arguments: tf.Tensor) -> list[tf.Tensor]:
            return with_weights(function, arguments[:count], variables, arguments[count:])

        arguments: list[Any] = [*example, *variables]
        specs = [tf.TensorSpec(x.shape, x.dtype, f"input_{i}") for i, x in enumerate(arguments)]
        traced = tf.function(call, autograph=False).get_concrete_function(*specs)
        with without_native_notices(), without_logged_notices():
            self._flatbuffer = tf.lite.TFLiteConverter.from_concrete_functions([traced]).convert()
        products = len(example[0]) * sum(int(np.prod(variable.shape)) for variable in variables)
        threads = min(products // _PRODUCTS_FOR_A_THREAD, _max_threads())
        super().__init__(self._flatbuffer, count, max(threads, 1))

    def portable(self) -> Callable[[], Program]:
        """A function that can be pickled, and that loads the same program on one thread."""
        return functools.partial(LiteRtProgram, self._flatbuffer, len(self.inputs))


Runner = FunctionRunner | LiteRtRunner


def _max_threads() -> int:
    """As many as TensorFlow would use within one op."""
    chosen: int = tf.config.threading.get_intra_op_parallelism_threads()
    variable = os.environ.get("TF_NUM_INTRAOP_THREADS", "")
    return chosen or (int(variable) if variable.isdecimal() else 0) or count_cores()
