"""Runs compiled policies from their bytes, in a process that has no Keras model."""

import abc
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.quiet import without_native_notices
from ...specs import Array


class Program(abc.ABC):
    """A compiled function of fixed shapes, and the arrays that it works on.

    Attributes:
        inputs: Write the arguments into these.
        run: Computes the results, with the weights that were last loaded.
        outputs: The results. The next run overwrites them.
    """

    inputs: list[Array]
    run: Callable[[], object]
    outputs: list[Array]

    @abc.abstractmethod
    def load_weights(self, weights: Sequence[Array]) -> None:
        """Replaces the snapshot of the weights."""


class LiteRtProgram(Program):
    """A LiteRT model whose inputs, `input_0` and so on, are `count` arrays and then the weights.

    A run takes a few µs, and loading weights is a copy. It does not load TensorFlow.
    """

    def __init__(self, flatbuffer: bytes, count: int, threads: int = 1) -> None:
        from ai_edge_litert.interpreter import Interpreter

        with without_native_notices():
            self._interpreter = Interpreter(model_content=flatbuffer, num_threads=threads)
            self._interpreter.allocate_tensors()
        by_name = {details["name"]: details for details in self._interpreter.get_input_details()}
        arguments = [by_name[f"input_{i}"] for i in range(len(by_name))]
        self._inputs, self._weights = arguments[:count], arguments[count:]
        self._outputs = self._interpreter.get_output_details()
        # The public `invoke` refuses to run while views of its memory exist.
        self._invoke = self._interpreter._interpreter.Invoke
        if self._has_fixed_memory(arguments):
            array, self.run = self._view, self._invoke
        else:
            array, self.run = _zeros, self._copy_and_run
        self.inputs, self.outputs = [*map(array, self._inputs)], [*map(array, self._outputs)]

    def load_weights(self, weights: Sequence[Array]) -> None:
        self._write(self._weights, weights)

    def _has_fixed_memory(self, arguments: Sequence[Mapping[str, Any]]) -> bool:
        """Whether no tensor can move any more: there is no control flow, and no size varies."""
        if self._interpreter.num_subgraphs() > 1:
            return False
        if any(
            -1 in tensor["shape_signature"] for tensor in self._interpreter.get_tensor_details()
        ):
            return False
        self._write(arguments, [*map(_zeros, arguments)])
        try:
            self._invoke()  # Some operators set their memory aside only now.
        except RuntimeError:
            return False
        return True

    def _view(self, tensor: Mapping[str, Any]) -> Array:
        view: Array = self._interpreter.tensor(tensor["index"])()
        return view

    def _write(self, tensors: Sequence[Mapping[str, Any]], values: Sequence[Array]) -> None:
        for tensor, value in zip(tensors, values, strict=True):
            self._interpreter.set_tensor(tensor["index"], value)

    def _copy_and_run(self) -> None:
        self._write(self._inputs, self.inputs)
        self._invoke()
        for tensor, output in zip(self._outputs, self.outputs, strict=True):
            output[...] = self._interpreter.get_tensor(tensor["index"])


class FunctionProgram(Program):
    """A concrete function: about 300 µs a run, but it takes any model, on every core or a GPU.

    Args:
        module: Holds the `function`, and the variables `snapshot` from which it reads the weights.
        inputs: An array like each argument.
        outputs: An array like each result.
    """

    def __init__(self, module: Any, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        import tensorflow as tf

        self._module, self._constant = module, tf.constant
        self.inputs, self.outputs = [*map(np.array, inputs)], [*map(np.array, outputs)]
        self.run = self._call

    @classmethod
    def from_files(
        cls, files: Mapping[str, bytes], inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> "FunctionProgram":
        """Loads the module from the files of a SavedModel, given by path."""
        with without_native_notices(), tempfile.TemporaryDirectory() as folder:
            import tensorflow as tf

            for name, content in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            return cls(tf.saved_model.load(folder), inputs, outputs)

    def load_weights(self, weights: Sequence[Array]) -> None:
        for snapshot, weight in zip(self._module.snapshot, weights, strict=True):
            snapshot.assign(weight)

    def _call(self) -> None:
        results = self._module.function(*map(self._constant, self.inputs))
        for output, result in zip(self.outputs, results, strict=True):
            output[...] = result.numpy()


def _zeros(tensor: Mapping[str, Any]) -> Array:
    return np.zeros(tensor["shape"], tensor["dtype"])
