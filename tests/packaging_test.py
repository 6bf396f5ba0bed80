"""The lists in pyproject.toml, constraints.txt and BUILD agree with the source tree."""

import ast
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests import import_graph
from tests.import_graph import CHECKOUT, folder_of

PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
MODULES = import_graph.modules(CHECKOUT)
FOLDERS = sorted({folder_of(module) for module in MODULES} - {"__init__", "__main__"})


def bazel_targets():
    """Maps each target's name to its attributes' syntax trees. Starlark parses as Python."""
    targets = {}
    for statement in ast.parse((CHECKOUT / "BUILD").read_bytes()).body:
        if isinstance(statement.value, ast.Call):
            attributes = {keyword.arg: keyword.value for keyword in statement.value.keywords}
            if "name" in attributes:
                targets[attributes["name"].value] = attributes
    return targets


def bazel_deps(name):
    return {label.removeprefix(":") for label in ast.literal_eval(bazel_targets()[name]["deps"])}


def test_setuptools_lists_every_package():
    packages = {
        name if file.stem == "__init__" else name.rpartition(".")[0]
        for name, file in MODULES.items()
    }
    assert set(PYPROJECT["tool"]["setuptools"]["packages"]) == packages
    assert packages <= MODULES.keys(), "A package lacks its __init__.py."


@pytest.mark.parametrize("folder", FOLDERS)
def test_data_files_are_shipped(folder):
    patterns = PYPROJECT["tool"]["setuptools"]["package-data"].get(f"drivetrain.{folder}", [])
    shipped = {file for pattern in patterns for file in (CHECKOUT / folder).glob(pattern)}
    present = {file for file in (CHECKOUT / folder).rglob("[!.]*.*") if file.is_file()}
    assert {file for file in present if file.suffix not in {".py", ".pyc"}} == shipped


def test_every_dependency_is_pinned_within_its_range():
    lines = (CHECKOUT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines]
    wanted = PYPROJECT["project"]["dependencies"] + PYPROJECT["dependency-groups"]["dev"]
    for requirement in map(Requirement, wanted):
        name = canonicalize_name(requirement.name)
        versions = [spec.version for pin in pins if pin.name == name for spec in pin.specifier]
        assert versions, f"{name} has no pin; run `make constraints`."
        assert list(requirement.specifier.filter(versions)) == versions


@pytest.mark.parametrize("folder", FOLDERS)
def test_bazel_deps_are_the_real_imports(folder):
    imported = {
        folder_of(target)
        for source, target, _ in import_graph.imports(CHECKOUT)
        if folder_of(source) == folder
    }
    assert bazel_deps(folder) == (imported - {folder, "__init__"}) | {"root"}


def test_bazel_library_holds_every_folder():
    assert bazel_deps("library") == set(FOLDERS)


def test_bazel_has_a_target_for_every_folder_of_tests():
    tests = Path(__file__).parent
    folders = {file.relative_to(tests).parts[0] for file in tests.glob("*/**/*_test.py")}
    targets = {name for name in bazel_targets() if name.endswith("_test")}
    assert targets == {f"{folder}_test" for folder in folders} | {"repository_test"}
