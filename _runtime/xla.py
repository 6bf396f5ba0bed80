"""Graphs that are quick to call, and that share XLA's work with every graph that computes the same.

TensorFlow keeps what XLA has compiled until the process ends, about 14 MiB for an agent's update,
and files it under the trace's unique name. So a function whose trace equals an earlier one runs
that earlier one, on its own variables. This also saves the seconds of compiling it again.
"""

import functools
import hashlib
import threading
from collections.abc import Callable
from typing import Any, cast

import optree
import tensorflow as tf

_MAX_KEPT = 8
"""The programs that wait for reuse. Each holds on to the variables that it was traced with."""

_ONLY_NAMES = "_user_specified_name", "_gradient_op_type", "_class", "_acd_function_control_output"
_Call = Callable[[list[tf.Tensor]], Any]
_flatten = functools.partial(tf.nest.flatten, expand_composites=True)
_pack = functools.partial(tf.nest.pack_sequence_as, expand_composites=True)

_kept: dict[bytes, Any] = {}
_lock = threading.Lock()


def compiled(function: Callable[..., Any], *, xla: bool) -> Callable[..., Any]:
    """`function` as an `ordered_graph`, or with `xla` as a `FlatFunction`."""
    return FlatFunction(function, xla=True) if xla else ordered_graph(function)


def ordered_graph(function: Callable[..., Any], **options: Any) -> Any:
    """A `tf.function` without AutoGraph, which reads and updates variables in program order."""
    # This pass of Grappler's drops edges that order a variable's read before its update, and on a
    # busy machine the read may then come second. It can be turned off only for the whole process.
    tf.config.optimizer.set_experimental_options({"dependency_optimization": False})
    return tf.function(function, autograph=False, **options)


class FlatFunction:
    """Like a `tf.function`, except that a call takes less Python and no gradient passes through it.

    Its arguments are nests of arrays or tensors, and of Python integers, which are constants.
    """

    def __init__(self, function: Callable[..., Any], *, xla: bool) -> None:
        self._function, self._xla = function, xla
        self._traces: dict[object, _Call] = {}

    def __call__(self, *arguments: Any) -> Any:
        if tf.config.functions_run_eagerly():
            return self._function(*arguments)
        leaves = [x if _is_constant(x) else tf.convert_to_tensor(x) for x in _flatten(arguments)]
        kinds = (x if _is_constant(x) else (x.shape, x.dtype) for x in leaves)
        key = optree.tree_structure(cast(Any, arguments)), *kinds
        if key not in self._traces:
            self._traces[key] = self._trace(_pack(arguments, leaves))
        return self._traces[key]([leaf for leaf in leaves if not _is_constant(leaf)])

    def experimental_get_tracing_count(self) -> int:
        """As `tf.function`'s."""
        return len(self._traces)

    def _trace(self, arguments: Any) -> _Call:
        leaves, results = _flatten(arguments), None

        def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
            nonlocal results
            rest = iter(tensors)
            given = _pack(arguments, [x if _is_constant(x) else next(rest) for x in leaves])
            results = self._function(*given)
            return [leaf for leaf in _flatten(results) if leaf is not None]

        specs = [tf.TensorSpec(x.shape, x.dtype) for x in leaves if not _is_constant(x)]
        if self._xla:
            graph = tf.function(flat, autograph=False, jit_compile=True)
        else:
            graph = ordered_graph(flat)
        own = graph.get_concrete_function(*specs)
        program = (_first_like(own) if self._xla else own).inference_fn
        captured = own.captured_inputs
        template = _flatten(results)

        def call(tensors: list[tf.Tensor]) -> Any:
            outputs = iter(program.call_flat(*tensors, *captured))
            return _pack(results, [None if leaf is None else next(outputs) for leaf in template])

        return call


def _is_constant(leaf: object) -> bool:
    return leaf is None or isinstance(leaf, int)


def _first_like(trace: Any) -> Any:
    """The earliest trace still kept that computes what this one does."""
    library = {f.signature.name: f for f in trace.graph.as_graph_def().library.function}
    key = _digest(trace.function_def, library)
    with _lock:
        first = _kept[key] = _kept.pop(key, trace)
        if len(_kept) > _MAX_KEPT:
            del _kept[next(iter(_kept))]
    return first


def _digest(original: Any, library: dict[str, Any]) -> bytes:
    """A hash of a `FunctionDef` and those that it calls, with positions in place of all names."""
    function = type(original)()
    function.CopyFrom(original)
    signature = function.signature
    named = [*signature.input_arg, *function.node_def]
    numbers = {part.name: str(index) for index, part in enumerate(named)}

    def renamed(reference: str) -> str:
        name, colon, output = reference.partition(":")
        return f"^{numbers[name[1:]]}" if name.startswith("^") else numbers[name] + colon + output

    order = [renamed(function.ret[output.name]) for output in signature.output_arg]
    order += sorted(f"^{numbers[name]}" for name in function.control_ret.values())
    for part in [*named, *signature.output_arg, signature]:
        part.ClearField("name")
    for node in function.node_def:
        inputs = [*map(renamed, node.input)]
        controls = sorted(name for name in inputs if name.startswith("^"))
        node.input[:] = inputs[: len(inputs) - len(controls)] + controls
        node.ClearField("experimental_debug_info")
    for holder in [*function.node_def, *function.arg_attr.values()]:
        for name in _ONLY_NAMES:
            holder.attr.pop(name, None)
        for value in holder.attr.values():
            for called in [value.func, *value.list.func]:
                if called.name in library:
                    called.name = _digest(library[called.name], library).hex()
    function.ClearField("ret")
    function.ClearField("control_ret")
    signature.ClearField("control_output")
    return hashlib.sha256(
        repr(order).encode() + function.SerializeToString(deterministic=True)
    ).digest()
