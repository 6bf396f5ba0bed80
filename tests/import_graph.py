"""Reads who imports whom from a source tree, without running any of it."""

import ast
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[1]
PACKAGE = "drivetrain"
BESIDE_THE_PACKAGE = {"benchmarks", "docs", "examples", "runs", "tests", "tools"}


class Import(NamedTuple):
    """One module's use of another, both by their full dotted names."""

    source: str
    target: str
    absolute: bool


def folder_of(module):
    """`drivetrain.specs.array_spec` gives `specs`, and what the root always loads `__init__`."""
    return [*module.split("."), "__init__"][1]


def modules(root):
    """Maps the dotted name of each module of the package at `root` to its file."""
    files = list(root.glob("*.py"))
    for folder in root.iterdir():
        is_venv = (folder / "pyvenv.cfg").exists()
        if folder.name.isidentifier() and folder.name not in BESIDE_THE_PACKAGE and not is_venv:
            files += folder.rglob("*.py")
    found = {}
    for file in sorted(files):
        parts = (PACKAGE, *file.relative_to(root).with_suffix("").parts)
        found[".".join(parts).removesuffix(".__init__")] = file
    return found


def imports(root):
    """Every import within the package, those inside functions or for type checking included."""
    known = modules(root)
    found = set()
    for source, file in known.items():
        package = source.split(".") if file.stem == "__init__" else source.split(".")[:-1]
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                found |= {Import(source, alias.name, absolute=True) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                parents = package[: len(package) + 1 - node.level] if node.level else []
                base = ".".join(filter(None, [*parents, node.module]))
                for alias in node.names:
                    submodule = f"{base}.{alias.name}"
                    target = submodule if submodule in known else base
                    found.add(Import(source, target, absolute=not node.level))
    return sorted(edge for edge in found if edge.target.split(".")[0] == PACKAGE)
