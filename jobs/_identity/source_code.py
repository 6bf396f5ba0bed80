"""Checksums of a user's own source, which are blind to comments, docstrings and layout."""

import ast
import contextlib
import functools
import inspect
import linecache
import sys
import types
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from ..._runtime.user_code import is_script, is_users_module

_DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef


def checksums_of(things: Iterable[Any]) -> dict[str, list[int]]:
    """Checksums of the source of `things`, by the name of each module or script definition.

    Args:
        things: Functions, classes or other objects, also within partials, lists and dicts. Any
            whose source cannot be read is left out.
    """
    found: dict[str, set[int]] = {}
    for target in _definitions(list(things)):
        module, parts = target.__module__, dict[str, ast.AST | None]()
        if not is_script(module):
            parts[f"the module {module}"] = _parsed(str(sys.modules[module].__file__))
        if is_script(module) or "<lambda>" in target.__qualname__:
            parts[target.__qualname__] = _definition_of(target)
        for name, node in parts.items():
            if node is not None:
                found.setdefault(name, set()).add(zlib.crc32(ast.unparse(node).encode()))
    return {name: sorted(sums) for name, sums in found.items()}


def _definitions(waiting: list[Any]) -> Iterator[Any]:
    """The user's functions and classes among these things."""
    for thing in waiting:
        if isinstance(thing, functools.partial):
            waiting += [thing.func, thing.args, thing.keywords]
        elif type(thing) in (list, tuple, dict):
            items = thing.values() if type(thing) is dict else thing
            waiting += [x for x in items if callable(x)]
        elif inspect.ismethod(thing):
            waiting.append(thing.__func__)
        else:
            target = inspect.unwrap(thing) if inspect.isfunction(thing) else thing
            kind = target if inspect.isclass(target) else type(target)
            named = [target] if inspect.isfunction(target) else kind.__mro__
            yield from (x for x in named if is_users_module(x.__module__))


def _parsed(file: str) -> ast.AST | None:
    """The syntax tree of a file or a notebook's cell, without its docstrings."""
    linecache.checkcache(file)
    return _tree_of("".join(linecache.getlines(file)))


@functools.lru_cache(maxsize=64)
def _tree_of(source: str) -> ast.AST | None:
    with contextlib.suppress(SyntaxError, ValueError):
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, _DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
                del node.body[0]
        return tree if source else None
    return None


def _definition_of(target: Any) -> ast.AST | None:
    """The statement or the lambda that made a class or a function."""
    if inspect.isclass(target):
        members = (inspect.unwrap(x) for x in vars(target).values() if inspect.isfunction(x))
        code = next((x.__code__ for x in members if is_script(x.__module__)), None)
    else:
        code = target.__code__
    file = code.co_filename if code else getattr(sys.modules[target.__module__], "__file__", "")
    nodes = list(ast.walk(tree)) if (tree := _parsed(file)) else []
    if code and target.__name__ == "<lambda>":
        matches: list[Any] = [
            x for x in nodes if isinstance(x, ast.Lambda) and _compiles_to(x, code)
        ]
    else:
        matches = [x for x in nodes if isinstance(x, _DOCUMENTED[1:]) and x.name == target.__name__]
        if code:
            matches = [x for x in matches if _first_line(x) <= code.co_firstlineno <= x.end_lineno]
    return matches[-1] if matches else None


def _first_line(node: Any) -> int:
    return int(min(x.lineno for x in (node, *node.decorator_list)))


def _compiles_to(node: ast.Lambda, code: types.CodeType) -> bool:
    """Whether `code` came from this lambda. A line may hold several, so columns are compared."""
    body = node.body
    span = body.lineno, body.end_lineno, body.col_offset, body.end_col_offset
    return node.lineno == code.co_firstlineno and span in code.co_positions()
