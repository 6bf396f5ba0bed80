"""Tells apart objects that have one name, such as two lambdas, by the settings in them."""

import contextlib
import dis
import functools
import inspect
import types
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_CONSTANTS = "LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST"
_VARIABLES = "LOAD_GLOBAL", "LOAD_DEREF"
_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD"
_SCALARS = bool, int, float, complex, str, bytes, type(None), np.generic
_MAX_LENGTH = 200
_MAX_DEPTH = 4


def fingerprint(target: Any) -> str:
    """A text that is the same in every process, and differs if a number or a name in it does.

    For a function, it lists the constants, the names, and the variables from outside with their
    values. For another object, it lists the numbers and texts among its attributes.
    """
    text = ", ".join(_parts(target, _MAX_DEPTH))
    if len(text) <= _MAX_LENGTH:
        return text
    return f"{text[:_MAX_LENGTH]}... {zlib.crc32(text.encode(errors='replace')):08x}"


def _parts(target: Any, depth: int) -> list[str]:
    if inspect.isfunction(target):
        defaults = [*(target.__defaults__ or ()), *(target.__kwdefaults__ or {}).values()]
        variables = dict(target.__globals__)
        for name, cell in zip(target.__code__.co_freevars, target.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It has no value yet.
                variables[name] = cell.cell_contents
        uses = _uses(target.__code__, variables, depth)
        texts = [*(_text(value, depth) for value in defaults), *uses]
        return [text for text in texts if text not in ("None", repr(target.__doc__))]
    if isinstance(target, type):
        return []
    if isinstance(target, np.ndarray | set | frozenset | Mapping | tuple | range):
        return [_text(target, depth)]
    if hasattr(target, "get_config") and hasattr(target, "weights"):  # Keras numbers its names.
        layers = getattr(target, "layers", None) or ()
        if layers:
            return [f"{type(x).__name__}({', '.join(_parts(x, depth))})" for x in layers]
        with contextlib.suppress(NotImplementedError):
            return _scalars({**target.get_config(), "name": None})
        return []
    return _scalars(getattr(getattr(target, "__self__", target), "__dict__", {}))


def _scalars(fields: Mapping[str, Any]) -> list[str]:
    kept = {name: x for name, x in fields.items() if isinstance(x, (*_SCALARS, tuple))}
    return [f"{name}={_text(x, 1)}" for name, x in kept.items() if x is not None]


def _uses(code: types.CodeType, variables: Mapping[str, Any], depth: int) -> Iterator[str]:
    steps = list(dis.get_instructions(code))
    changed = {x.argval for x in steps if x.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    changed |= set(code.co_cellvars)
    while steps:
        step = steps.pop(0)
        if step.opname == "KW_NAMES":
            yield repr(code.co_consts[step.arg or 0])
        elif step.opname in _CONSTANTS and isinstance(step.argval, types.CodeType):
            outer = {name: x for name, x in variables.items() if name not in changed}
            yield from _uses(step.argval, outer, depth)
        elif step.opname in _CONSTANTS:
            yield _text(step.argval, depth)
        elif step.opname in _VARIABLES and step.argval in variables.keys() - changed:
            yield _variable(step.argval, variables[step.argval], steps, depth)


def _variable(name: str, value: Any, steps: list[dis.Instruction], depth: int) -> str:
    """Follows `args.rate` and `config["rate"]`, since the rest of such a thing may change."""
    while steps:
        step = steps[0]
        if step.opname in _ATTRIBUTES and hasattr(value, step.argval):
            name, value = f"{name}.{step.argval}", getattr(value, step.argval)
        elif isinstance(value, Mapping) and isinstance(step.argval, str) and step.argval in value:
            if step.opname != "LOAD_CONST" or not steps[1].opname.startswith("BINARY_"):
                break
            name, value = f"{name}[{step.argval!r}]", value[step.argval]
        else:
            break
        del steps[0]
    text = _text(value, depth)
    return name if text == name.rpartition(".")[2] else f"{name}={text}"


def _text(value: Any, depth: int) -> str:
    if isinstance(value, (*_SCALARS, range)) or hasattr(value, "__fspath__"):
        return repr(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return f"array{value.shape} {zlib.crc32(value.tobytes()):08x}"
    name: str = getattr(value, "__name__", type(value).__name__)
    if not depth:
        return name
    if isinstance(value, functools.partial):
        return _text((value.func, *value.args, value.keywords), depth - 1)
    if isinstance(value, Mapping):
        return f"{{{', '.join(': '.join(_text(x, depth - 1) for x in y) for y in value.items())}}}"
    if isinstance(value, list | tuple | set | frozenset):
        items = [_text(item, depth - 1) for item in value]
        return f"({', '.join(items if isinstance(value, list | tuple) else sorted(items))})"
    if inspect.isroutine(value) or inspect.ismodule(value):
        is_local = "<" in getattr(value, "__qualname__", "")
        if not (is_local or getattr(value, "__module__", "") == "__main__"):
            return name
    parts = _parts(value, depth - 1)
    return f"{name}({', '.join(parts)})" if parts else name
