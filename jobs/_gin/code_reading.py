"""Lists what a function's bytecode reads: constants, operators, and variables from outside."""

import contextlib
import dis
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

_CONSTANTS = "LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST"
_VARIABLES = "LOAD_GLOBAL", "LOAD_DEREF"
_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD"
_STORES = "STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"
_UNARY = {"UNARY_NEGATIVE": "-", "UNARY_INVERT": "~"}

IsAPart = Callable[[Any, str], bool]


class Read(NamedTuple):
    """A constant has no name. An operator, or a name of unknown value, has `Read` as its value."""

    name: str
    value: Any

    @property
    def last_name(self) -> str:
        return self.name.rpartition(".")[2]


def assigned_by(code: types.CodeType) -> set[str]:
    """The outer variables and the attributes that it assigns to."""
    return {x.argval for x in dis.get_instructions(code) if x.opname in _STORES}


def reads_of(function: Any, is_a_part: IsAPart) -> Iterator[Read]:
    """In their order, less what it assigns to. A bound method's `self` counts as from outside.

    Args:
        is_a_part: Whether to go on from an object to the attribute of this name.
    """
    code, variables = function.__code__, dict(function.__globals__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            variables[name] = cell.cell_contents
    is_bound = hasattr(function, "__self__") and code.co_argcount > 0
    own = {code.co_varnames[0]: function.__self__} if is_bound else {}
    return _reads(code, variables, own, is_a_part)


def _reads(
    code: types.CodeType, outer: Mapping[str, Any], own: Mapping[str, Any], is_a_part: IsAPart
) -> Iterator[Read]:
    steps = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    hidden = {x.argval for x in steps if x.opname in _STORES[:2]} | set(code.co_cellvars)
    variables = {name: x for name, x in outer.items() if name not in hidden} | dict(own)
    assigned = assigned_by(code)
    while steps:
        step = steps.pop(0)
        kind, argument = step.opname, step.argval
        if kind.startswith("LOAD_FAST") and isinstance(argument, tuple):  # Two in one step.
            argument = argument[-1]
        is_own = kind.startswith("LOAD_FAST") and argument in own
        if kind == "KW_NAMES":
            yield Read("", code.co_consts[step.arg or 0])
        elif kind in _CONSTANTS and isinstance(argument, types.CodeType):
            yield from _reads(argument, variables, {}, is_a_part)
        elif kind in _CONSTANTS:
            yield Read("", argument)
        elif is_own or (kind in _VARIABLES and argument in variables):
            read = _followed(Read(argument, variables[argument]), steps, is_a_part)
            is_changed = "." in read.name and read.last_name in assigned
            if not is_changed and not _changes_it(steps):
                yield read
        elif kind in ("LOAD_GLOBAL", *_ATTRIBUTES):
            yield Read(argument, Read)
        elif kind in ("BINARY_OP", "COMPARE_OP", *_UNARY):
            yield Read(_UNARY.get(kind, step.argrepr), Read)


def _changes_it(steps: list[dis.Instruction]) -> bool:
    """Whether they begin by assigning to an attribute of what was just read, also with `+=`."""
    kinds = [step.opname for step in steps[:2]]
    return kinds[:1] == ["STORE_ATTR"] or kinds == ["COPY", "LOAD_ATTR"]


def _followed(read: Read, steps: list[dis.Instruction], is_a_part: IsAPart) -> Read:
    """Follows `args.rate` and `config["rate"]`, since the rest of such a thing may change."""
    name, value = read
    while steps:
        kind, key = steps[0].opname, steps[0].argval
        if kind in _ATTRIBUTES and hasattr(value, key) and is_a_part(value, key):
            name, value = f"{name}.{key}", getattr(value, key)
        elif isinstance(value, Mapping) and isinstance(key, str) and key in value:
            if kind != "LOAD_CONST" or not steps[1].opname.startswith("BINARY_"):
                break
            name, value = f"{name}[{key!r}]", value[key]
            del steps[0]
        else:
            break
        del steps[0]
    return Read(name, value)
