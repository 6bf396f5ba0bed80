"""Describes what programs can be written against, as lines of text that a later release must keep.

Run as a script, in a checkout, it prints the lines of the installed Drivetrain.
"""

import ast
import importlib
import inspect
import re
from importlib import metadata
from pathlib import Path

import gin
from absl.flags import FlagValues


def parameters(function):
    """Each parameter without its annotation, and with a `*` before keyword-only ones."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # A class whose constructor is built in.
        return []
    bare = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    texts = ["*" * (x.kind == x.KEYWORD_ONLY) + str(x) for x in bare]
    return [re.sub(r" at 0x\w+", "", text) for text in texts]


def members(cls):
    """The public attributes that a class has from Drivetrain, through its bases too."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("drivetrain")]
    return sorted({name for base in ours for name in vars(base) if not name.startswith("_")})


def own_names(module):
    """The names without an underscore that a module defines or exports."""
    names = set(getattr(module, "__all__", ()))
    for node in ast.parse(Path(module.__file__).read_bytes()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            found = [x for x in ast.walk(node) if isinstance(x, ast.Name) and hasattr(module, x.id)]
            names |= {x.id for x in found if isinstance(x.ctx, ast.Store)}
    return sorted(name for name in names if not name.startswith("_"))


def flags_of(command):
    """Each flag of a command, with its type and default."""
    flags = FlagValues()
    importlib.import_module("drivetrain.jobs.cli").COMMANDS[command].define_flags(flags)
    return [f"--{name}:{flags[name].flag_type()}={flags[name].default!r}" for name in flags]


def _line(kind, subject, parts):
    return " | ".join([f"{kind} {subject}", *parts])


def _signatures(path, value):
    if inspect.isfunction(value) or inspect.isclass(value):
        yield _line("call", path, parameters(value))
    if inspect.isclass(value):
        yield _line("members", path, members(value))
        for name in members(value):
            if inspect.isroutine(method := getattr(value, name)):
                yield _line("call", f"{path}.{name}", parameters(method))


def describe():
    """The names of every module, the signatures of documented ones, gin names and flags."""
    importlib.import_module("drivetrain.interop.tf_agents")  # It must come before TensorFlow.
    pages = "".join(page.read_text(encoding="utf-8") for page in Path().glob("docs/*.md"))
    for folder in sorted(path.parent for path in Path().glob("*/__init__.py")):
        for file in sorted(folder.rglob("*.py")) if folder.name != "benchmarks" else ():
            name = ".".join(file.with_suffix("").parts).removesuffix(".__init__")
            module = importlib.import_module(f"drivetrain.{name}")
            yield _line("module", name, own_names(module))
            for own in own_names(module):
                if name in pages or re.search(rf"(`|drivetrain\.){own}\b", pages):
                    value = getattr(module, own)
                    if getattr(value, "__module__", "").startswith("drivetrain"):
                        yield from _signatures(f"{name}:{own}", value)
    for selector, entry in sorted(gin.config._REGISTRY.items()):
        if selector.startswith("drivetrain."):
            yield _line("gin", selector, parameters(entry.wrapped))
    for command in importlib.import_module("drivetrain.jobs.cli").COMMANDS:
        yield _line("command", command, flags_of(command))
    for entry in metadata.distribution("drivetrain").entry_points:
        yield _line("entry", f"{entry.group}:{entry.name}", [entry.value])


if __name__ == "__main__":
    print(*describe(), sep="\n")
