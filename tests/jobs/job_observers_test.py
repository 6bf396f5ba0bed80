import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from drivetrain.jobs._commands import cli

EXAMPLES = Path(__file__).parents[2] / "examples"
JOB = ["train", str(EXAMPLES / "reinforce" / "reinforce.gin"), "--steps", "40"]
JOB += ["--gin_param", "train.unroll_length = 10", "--gin_param", "train.eval_episodes = 1"]
MODULE = """
import gin

events = []

@gin.configurable
def note(step):
    events.append(type(step).__name__)

class Closing:
    def __call__(self, trajectory):
        pass

    def close(self):
        events.append(f"closed {type(self).__name__}")

class FailsToObserve(Closing):
    def __call__(self, trajectory):
        raise KeyError("observing")

class FailsToClose(Closing):
    def close(self):
        raise RuntimeError("closing")

def made_for(data_spec):
    events.append(data_spec.observation.shape)
    return Closing()
"""


@pytest.fixture
def events(tmp_path, monkeypatch):
    (tmp_path / "own_observers.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    events = __import__("own_observers").events
    events.clear()
    return events


def train(folder, *arguments):
    return cli.run([*JOB, "--root_dir", str(folder / "run"), *arguments])


def last_line(folder):
    return json.loads((folder / "run" / "metrics.jsonl").read_text().splitlines()[-1])


def test_the_example_plugin_installs_and_works_by_name(tmp_path, monkeypatch):
    source = shutil.copytree(EXAMPLES / "observer_plugin", tmp_path / "source")
    install = ["install", "--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target"]
    subprocess.run([sys.executable, "-m", "pip", *install, tmp_path / "site", source], check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert train(tmp_path, "--observer", "action_counts", "--observer", "environment_steps") == 0
    counts, line = (
        json.loads((tmp_path / "run/action_counts.json").read_text()),
        last_line(tmp_path),
    )
    assert sum(counts) == line["env_steps"] == line["EnvironmentSteps"]
    assert line["actions/1"] == counts[1] / sum(counts)


def test_gin_and_flags_attach_each_kind_in_order(events, tmp_path):
    arguments = ["--observer", "own_observers:made_for", "--steps", "1"]
    for kind in ("observers", "transition_observers", "info_observers"):
        arguments += ["--gin_param", f"train.{kind} = [@note]"]
    assert train(tmp_path, *arguments) == 0
    assert events == [(4,), *["Transition", "Trajectory", "dict"] * 10, "closed Closing"]


def test_an_exception_names_its_observer_and_all_are_closed(events, tmp_path, capsys):
    names = "Closing", "FailsToClose", "FailsToObserve"
    assert train(tmp_path, *(f"--observer=own_observers:{name}" for name in names)) == 1
    shown = capsys.readouterr().err
    assert "KeyError: 'observing'. Raised by the observer FailsToObserve, at " in shown
    assert "closing Raised by the observer FailsToClose." in shown
    assert events == ["closed FailsToObserve", "closed Closing"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("recoder", "Did you mean 'recorder'?"),
        ("own_observers:Closin", "Did you mean 'Closing'?"),
        ("own_observers:events", "must be callable"),
        ("absent:Observer", "No module named 'absent'"),
    ],
)
def test_a_wrong_name_is_explained(name, message, events, tmp_path, capsys):
    assert train(tmp_path, "--observer", name) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
