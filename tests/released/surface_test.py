"""Programs written against a release keep working. A `surface_*.txt` is never written again."""

import importlib
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import gin
import pytest

from tests.released import surface

HERE = Path(__file__).parent

REMOVED = {
    "environments.unsaved_state": "checksums warn_of_differences",
    "trajectories.episode_streams": "EpisodePlaces",
}
"""Internal names whose job nothing does any more, by their module."""


def keeps_parameters(old, new):
    """Whether every call that fitted the `old` parameters means the same to the `new` ones."""
    positional = [x for x in old if not x.startswith("*")]
    added = set(new) - set(old)
    return (
        new[: len(positional)] == positional
        and set(old) <= set(new)
        and all("=" in x or x.startswith("**") for x in added)
    )


def resolve(path):
    module, _, attributes = path.partition(":")
    value = importlib.import_module(f"drivetrain.{module}")
    for name in filter(None, attributes.split(".")):
        value = getattr(value, name)
    return value


def holds(line):
    heading, *parts = line.split(" | ")
    match heading.split(" "):
        case "module" | "members", path:
            owner, gone = resolve(path), REMOVED.get(path, "").split()
            return all(hasattr(owner, name) != (name in gone) for name in parts)
        case "call", path:
            return keeps_parameters(parts, surface.parameters(resolve(path)))
        case "gin", selector:
            return keeps_parameters(parts, surface.parameters(gin.get_configurable(selector)))
        case "command", name:
            return set(parts) <= set(surface.flags_of(name))
        case "entry", key:
            group, name = key.split(":")
            released = metadata.EntryPoint(name, parts[0], group)
            return metadata.entry_points(group=group)[name].load() is released.load()
    raise AssertionError(f"An unknown kind of line: {line}")


def broken(lines):
    importlib.import_module("drivetrain.interop.tf_agents")  # It must come before TensorFlow.
    return [line for line in lines if not holds(line)]


def test_every_released_name_signature_binding_and_flag_is_kept():
    files = sorted(HERE.glob("surface_*.txt"))
    assert files
    script = (
        "import pathlib, sys; from tests.released.surface_test import broken\n"
        "lines = [x for at in sys.argv[1:] for x in pathlib.Path(at).read_text().splitlines()]\n"
        "sys.exit('\\n'.join(broken(lines)) or None)"
    )
    command = [sys.executable, "-c", script, *files]
    process = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    "line",
    [
        "module specs.nest | flatten | absent",
        "members specs.array_spec:ArraySpec | absent",
        "call specs.nest:pack_as | leaves | template",
        "call specs.nest:pack_as | template",
        "call specs.nest:stack | nests | axis=1",
        "command export | --output_dir:int=None",
    ],
)
def test_a_break_is_noticed(line):
    assert not holds(line)


def test_a_gin_file_that_imports_only_the_job_can_bind_what_it_could():
    names = """
        ActionRepeat ArraySpec BatchedPyEnvironment ClassificationBandit ConnectFour CueRecall
        EpisodeWrapper Firefighting GridWorld HistoryWrapper ParallelPyEnvironment PyCollector
        PyDriver Recorder ScriptedEnvironment TimeLimit evaluate load load_bsuite train wrap
    """
    script = "import gin, sys, drivetrain.jobs.train\n"
    script += "for name in sys.argv[1:]: gin.get_configurable('drivetrain.' + name)"
    subprocess.run([sys.executable, "-c", script, *names.split()], check=True)
