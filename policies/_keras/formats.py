"""The formats of an export: how each is written, and how its own runtime runs it."""

import copy
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..._runtime.optional import import_optional
from ...specs import Array

Arrays = Mapping[str, Array]
Runtime = Callable[[Arrays], Arrays]

_OPSET = 18
_IN_OTHER_OPS = {
    "Erfc": [("Erf", "x", "t"), ("Sub", "1t", "y")],  # GELU uses it.
    "Expm1": [("Exp", "x", "t"), ("Sub", "t1", "y")],
    "Log1p": [("Add", "x1", "t"), ("Log", "t", "y")],
}
"""Each step is an op, its inputs and its output, on the way from x to y."""


class Format(NamedTuple):
    """A format of exports.

    Attributes:
        file: The name of its file or folder.
        write: Takes a module whose `act` is a `tf.function` of named tensors, and a path.
        load: Takes that path, and gives a function from the inputs to the outputs, by their names.
    """

    file: str
    write: Callable[[Any, Path], None]
    load: Callable[[Path], Runtime]


def _write_saved_model(module: Any, path: Path) -> None:
    tf.saved_model.save(module, str(path), signatures=module.act)


def _load_saved_model(path: Path) -> Runtime:
    model = tf.saved_model.load(str(path))

    def run(inputs: Arrays) -> Arrays:
        tensors = {name: tf.constant(array) for name, array in inputs.items()}
        return {x: y.numpy() for x, y in model.signatures["serving_default"](**tensors).items()}

    return run


def _write_litert(module: Any, path: Path) -> None:
    if not (source := path.with_name(FORMATS["saved_model"].file)).exists():
        _write_saved_model(module, source)
    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(source)).convert())


def _load_litert(path: Path) -> Runtime:
    litert = import_optional("ai_edge_litert.interpreter", "ai-edge-litert")
    runner = litert.Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return lambda inputs: runner(**inputs)


def import_onnx() -> tuple[Any, Any]:
    """The converter and the runtime, which otherwise sends telemetry from the moment it loads."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = import_optional("onnxruntime", "drivetrain[onnx]")
    return import_optional("tf2onnx", "drivetrain[onnx]"), runtime


def _write_onnx(module: Any, path: Path) -> None:
    log = logging.getLogger("tf2onnx")
    level = log.level
    act = _without_calls(module.act)
    log.setLevel(logging.CRITICAL)  # It goes on after an error, which running the result shows.
    try:
        model, _ = import_onnx()[0].convert.from_function(act, act.input_signature, opset=_OPSET)
    finally:
        log.setLevel(level)
    _rewrite_missing_ops(model.graph)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    path.write_bytes(model.SerializeToString())


def _without_calls(function: Any) -> Any:
    """A new trace that holds the ops of all that it calls. tf2onnx cannot inline XLA functions."""
    flat = tf.function(function.python_function, function.input_signature, autograph=False)
    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)  # Within a trace, this runs a callee's Python instead.
    try:
        flat.get_concrete_function()
    finally:
        tf.config.run_functions_eagerly(was_eager)
    return flat


def _rewrite_missing_ops(graph: Any) -> None:
    """Spells out the ops of `_IN_OTHER_OPS`, which tf2onnx leaves alone. Refuses any other."""
    onnx = import_optional("onnx", "drivetrain[onnx]")
    make, nodes = onnx.helper.make_node, []
    for node in graph.node:
        if node.op_type in _IN_OTHER_OPS:
            (x,), (y,) = node.input, node.output
            names = {"x": x, "y": y, "1": f"{y}/one", "t": f"{y}/step"}
            nodes.append(make("Constant", [], [f"{y}/float_one"], value_float=1.0))
            nodes.append(make("CastLike", [f"{y}/float_one", x], [names["1"]]))
            for op, inputs, output in _IN_OTHER_OPS[node.op_type]:
                nodes.append(make(op, [names[letter] for letter in inputs], [names[output]]))
        elif node.domain or onnx.defs.has(node.op_type):
            nodes.append(copy.deepcopy(node))
        else:
            raise ValueError(f"ONNX has no op for TensorFlow's {node.op_type}, in {node.name}")
    graph.ClearField("node")
    graph.node.extend(nodes)


def _load_onnx(path: Path) -> Runtime:
    runtime = import_onnx()[1]
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # Errors are raised all the same.
    session = runtime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, map(np.asarray, session.run(names, inputs)), strict=True))


FORMATS = {
    "saved_model": Format("saved_model", _write_saved_model, _load_saved_model),
    "tflite": Format("policy.tflite", _write_litert, _load_litert),
    "onnx": Format("policy.onnx", _write_onnx, _load_onnx),
}
