"""Runs TF-Agents' own tests, from its installed wheel, on Drivetrain's modules.

python tools/tf_agents_tests.py [MODULE_test]... [PYTEST_FLAG]...

In those tests and their helpers, an import of one of the modules that Drivetrain has at the same
path gives Drivetrain's. All else stays TF-Agents' own. `tf_agents_tests/` lists the tests that are
expected to fail, with the reasons. Any other failure, and a listed test that passes, fails the run.
"""

import ast
import fnmatch
import importlib.machinery
import importlib.util
import sys
import tomllib
from pathlib import Path

import drivetrain.interop.tf_agents  # noqa: F401 - It must come before TensorFlow.

# isort: split
import pytest
import tf_agents

THEIRS = Path(tf_agents.__file__).parent
LISTS = sorted(Path(__file__).with_suffix("").glob("*.toml"))
EXPECTED = {name: x for path in LISTS for name, x in tomllib.loads(path.read_text()).items()}
REDIRECTED = "specs", "environments", "trajectories", "policies", "drivers", "metrics"
REDIRECTED += "eval", "replay_buffers"


def is_ours(name):
    """Whether Drivetrain has that module of TF-Agents', or that name in one of its modules."""
    _, package, *rest = name.split(".")
    if package not in REDIRECTED:
        return False
    try:
        parent = importlib.import_module(".".join(["drivetrain", package, *rest[:-1]]))
        if not rest or hasattr(parent, rest[-1]):
            return True
        return bool(importlib.util.find_spec(f"{parent.__name__}.{rest[-1]}"))
    except ModuleNotFoundError:
        return False


class Redirect(ast.NodeTransformer):
    def visit_ImportFrom(self, node):
        if not (node.module or "").startswith("tf_agents"):
            return node
        ours = node.module.replace("tf_agents", "drivetrain", 1)
        return [
            ast.ImportFrom(ours if is_ours(f"{node.module}.{x.name}") else node.module, [x], 0)
            for x in node.names
        ]


class Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, name):
        tree = Redirect().visit(ast.parse(self.get_source(name)))
        return compile(ast.fix_missing_locations(tree), self.path, "exec")


def load(name):
    """A module of tests or helpers, with its imports redirected."""
    path = THEIRS / f"{name.replace('.', '/')}.py"
    name = f"tf_agents.{name}"
    spec = importlib.util.spec_from_file_location(name, path, loader=Loader(name, str(path)))
    parent, _, last = name.rpartition(".")
    package = importlib.import_module(parent)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    setattr(package, last, module)


class Expectations:
    def pytest_collection_modifyitems(self, items):
        for item in items:
            name = f"{item.cls.__name__}.{item.name}"
            if item.name == "test_session":  # Every tf.test.TestCase inherits this non-test.
                item.add_marker(pytest.mark.skip)
            listed = EXPECTED.get(item.module.__name__.removeprefix("tf_agents."), {})
            for kind, mark in ("fail", pytest.mark.xfail(strict=True)), ("skip", pytest.mark.skip):
                for reason, patterns in listed.get(kind, {}).items():
                    if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
                        item.add_marker(mark(reason=reason))


def main(arguments):
    names = [x for x in arguments if x.endswith("_test")] or list(EXPECTED)
    helpers = [helper for name in names for helper in EXPECTED.get(name, {}).get("helpers", [])]
    for path in [path for name in names for path in EXPECTED.get(name, {}).get("absent_bases", [])]:
        module, _, base = path.rpartition(".")  # Lets the file load. Tests of that class then fail.
        setattr(importlib.import_module(f"drivetrain.{module}"), base, object)
    for name in dict.fromkeys([*helpers, *names]):
        load(name)
    flags = ["-q", "--disable-warnings", "-pno:cacheprovider", "-c/dev/null", "--assert=plain"]
    flags += [x for x in arguments if x not in names]
    files = [sys.modules[f"tf_agents.{name}"].__file__ for name in names]
    return pytest.main([*flags, *files], [Expectations()])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
