"""A folder imports only from lower rows, or from its own row without cycles."""

import graphlib
from collections import Counter, defaultdict

import pytest

from tests import import_graph
from tests.import_graph import folder_of

ROWS_FROM_THE_BOTTOM = [
    {"__init__"},  # Runs before any other module, so whatever it imported would load with them all.
    {"_runtime"},
    {"specs"},
    {"trajectories"},
    {"environments", "policies"},
    {"observers", "metrics", "replay_buffers", "recordings"},
    {"drivers", "eval"},
    {"agents"},
    {"interop"},
    {"jobs", "configs"},
    {"__main__"},
]
TF_AGENTS_PATH = "drivetrain.environments.utils"
ROW = {folder: row for row, folders in enumerate(ROWS_FROM_THE_BOTTOM) for folder in folders}


def cycle_in(edges):
    """The sorted members of one cycle among the `(source, target)` pairs, or `[]`."""
    graph = defaultdict(set)
    for source, target in edges:
        if source != target:
            graph[source].add(target)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return sorted(set(error.args[1]))
    return []


def violations(root):
    """Describes each way in which the package at `root` breaks the layering."""
    found = []
    for module in import_graph.modules(root):
        if folder_of(module) not in ROW:
            found.append(f"{module} is in no row")
        if {"utils", "common"} & set(module.split(".")) and module != TF_AGENTS_PATH:
            found.append(f"{module} is not named for its job")

    within_rows = []
    for source, target, absolute in import_graph.imports(root):
        if absolute:
            found.append(f"{source} imports {target} by its absolute name")
        source_row, target_row = ROW.get(folder_of(source)), ROW.get(folder_of(target))
        if source_row == target_row:
            within_rows.append((source, target))
        elif None not in (source_row, target_row) and source_row < target_row:
            found.append(f"{source} imports {target} from a higher row")

    between_folders = [(folder_of(source), folder_of(target)) for source, target in within_rows]
    if cycle := cycle_in(between_folders) or cycle_in(within_rows):
        found.append(f"a cycle joins {' and '.join(cycle)}")
    return found


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_the_package_is_layered():
    assert import_graph.imports(import_graph.CHECKOUT), "The check saw no imports at all."
    assert violations(import_graph.CHECKOUT) == []


def test_imports_downwards_and_along_a_row_pass(tmp_path):
    files = {
        "specs/a.py": "import numpy",
        "environments/a.py": "from ..specs import a",
        "policies/a.py": "from ..environments.a import Thing",
        "policies/b.py": "from . import a",
        "tests/a_test.py": "import drivetrain.policies.a",
        "venv/pyvenv.cfg": "",
        "venv/lib/utils.py": "",
    }
    assert violations(write_tree(tmp_path, files)) == []


@pytest.mark.parametrize(
    "code",
    [
        "from ..drivers import b",
        "from ..drivers.b import Thing",
        "def late():\n    from ..drivers import b",
        "if TYPE_CHECKING:\n    from ..drivers import b as renamed",
    ],
)
def test_an_upward_import_is_found_however_it_is_written(tmp_path, code):
    tree = write_tree(tmp_path, {"specs/a.py": code, "drivers/b.py": ""})
    assert violations(tree) == ["drivetrain.specs.a imports drivetrain.drivers.b from a higher row"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"specs/__init__.py": "from .. import jobs", "jobs/__init__.py": ""},
            "drivetrain.specs imports drivetrain.jobs from a higher row",
        ),
        (
            {"jobs/a.py": "import drivetrain.specs"},
            "drivetrain.jobs.a imports drivetrain.specs by its absolute name",
        ),
        (
            {"jobs/a.py": "from drivetrain.jobs import b", "jobs/b.py": ""},
            "drivetrain.jobs.a imports drivetrain.jobs.b by its absolute name",
        ),
        (
            {"specs/a.py": "from . import b", "specs/b.py": "from .a import Thing"},
            "a cycle joins drivetrain.specs.a and drivetrain.specs.b",
        ),
        (
            {
                "environments/a.py": "from ..policies.b import Thing",
                "policies/c.py": "from ..environments.d import Thing",
            },
            "a cycle joins environments and policies",
        ),
        ({"extras/a.py": ""}, "drivetrain.extras.a is in no row"),
        ({"specs/utils.py": ""}, "drivetrain.specs.utils is not named for its job"),
    ],
)
def test_a_bad_tree_fails(tmp_path, files, expected):
    assert violations(write_tree(tmp_path, files)) == [expected]


def test_no_folder_shows_more_than_twenty_public_or_twenty_internal_entries():
    places = [name.rpartition(".") for name in import_graph.modules(import_graph.CHECKOUT)]
    entries = Counter((folder, name.startswith("_")) for folder, _, name in places)
    assert {folder: count for folder, count in entries.items() if count > 20} == {}
