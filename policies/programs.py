"""Runs compiled policies from their bytes, in a process that has no Keras model."""

import itertools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from ..specs.nest import Array
from .quiet import silenced_stderr

_MAIN_GRAPH = itertools.repeat(0)


class Program(Protocol):
    """A compiled function. It reads the weights that it was last given, not the variables."""

    def load_weights(self, weights: Sequence[Array]) -> None:
        """Replaces the snapshot."""

    def __call__(self, inputs: Sequence[Array], num_outputs: int) -> list[Array]:
        """The first `num_outputs` results, as new arrays."""


class LiteRtProgram:
    """A LiteRT model whose inputs, `input_0` and so on, are `count` arrays and then the weights.

    It does not load TensorFlow.
    """

    def __init__(self, flatbuffer: bytes, count: int) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._flatbuffer, self._count = flatbuffer, count
        with silenced_stderr():
            self._interpreter = Interpreter(model_content=flatbuffer, num_threads=1)
            self._interpreter.allocate_tensors()
        inputs = {d["name"]: d["index"] for d in self._interpreter.get_input_details()}
        slots = [inputs[f"input_{i}"] for i in range(len(inputs))]
        self._input_slots, self._weight_slots = slots[:count], slots[count:]
        self._output_slots = [d["index"] for d in self._interpreter.get_output_details()]

    def load_weights(self, weights: Sequence[Array]) -> None:
        for slot, weight in zip(self._weight_slots, weights, strict=True):
            self._interpreter.set_tensor(slot, weight)

    def __call__(self, inputs: Sequence[Array], num_outputs: int) -> list[Array]:
        # The public methods wrap these, and check for views of tensors, of which we take none.
        native = self._interpreter._interpreter
        for slot, array in zip(self._input_slots, inputs, strict=True):
            native.SetTensor(slot, array)
        native.Invoke()
        return [*map(native.GetTensor, self._output_slots[:num_outputs], _MAIN_GRAPH)]


class SavedProgram:
    """A SavedModel, given as its files by path, with a `function` of the variables `snapshot`."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        with silenced_stderr(), tempfile.TemporaryDirectory() as folder:
            import tensorflow as tf

            for name, content in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            self._module = tf.saved_model.load(folder)
        self._constant = tf.constant

    def load_weights(self, weights: Sequence[Array]) -> None:
        for snapshot, weight in zip(self._module.snapshot, weights, strict=True):
            snapshot.assign(weight)

    def __call__(self, inputs: Sequence[Array], num_outputs: int) -> list[Array]:
        outputs = self._module.function(*map(self._constant, inputs))
        return [output.numpy() for output in outputs[:num_outputs]]
