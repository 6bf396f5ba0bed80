"""Jobs made of a user's own environment, agent and observers."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gin
import pytest

from drivetrain.jobs._commands import cli
from drivetrain.jobs._run_folder import checkpoints
from drivetrain.recordings.recording import Recording

STORED = Path(__file__).parent / "run_version_1"
AGENT = """
import gin

from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.replay_buffers.replay_buffer import ReplayBuffer


@gin.configurable
def figure(value=1.0):
    return value


@gin.configurable
class Still:
    def __init__(self, time_step_spec, action_spec, *, seed, replay_capacity=10):
        self.policy = self.collect_policy = RandomPyPolicy(time_step_spec, action_spec, seed=seed)
        ReplayBuffer(self.policy.trajectory_spec, replay_capacity)

    def train(self, unroll, progress):
        return {"figure": figure()}

    def get_state(self):
        return self.policy.get_state()

    def set_state(self, state):
        self.policy.set_state(state)
"""
PARTS = """
import random

import gin

from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts


@gin.configurable
class Lottery(PyEnvironment):
    '''It has a state, and takes a seed only when it is built.'''

    def __init__(self, seed, scale=1.0):
        super().__init__()
        self._random, self._scale = random.Random(seed), scale

    def observation_spec(self):
        return ArraySpec((), "float32")

    def action_spec(self):
        return BoundedArraySpec((), "int32", 0, 1)

    def _reset(self):
        return ts.restart(0.0)

    def _step(self, action):
        return ts.termination(0.0, self._scale * self._random.random())

    def get_state(self):
        return self._random.getstate()

    def set_state(self, state):
        self._random.setstate(state)


@gin.configurable
class Watcher:
    def __init__(self, every=3):
        pass

    def __call__(self, trajectory):
        pass


class OnlySaves(Watcher):
    def get_state(self):
        return {"seen": {1, 2}}


class SavesASet(OnlySaves):
    def set_state(self, state):
        pass
"""
CONFIG = """
import still_agent
drivetrain.train.agent = @Still
drivetrain.train.env = 'lottery_parts:Lottery'
drivetrain.train.steps = 20
drivetrain.train.num_envs = 1
drivetrain.train.unroll_length = 10
drivetrain.train.eval_episodes = 1
drivetrain.train.eval_interval = 5
drivetrain.train.schedule_steps = 20
figure.value = 7.0
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    for name, text in {"still_agent.py": AGENT, "lottery_parts.py": PARTS, "a.gin": CONFIG}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    gin.clear_config()
    return cli.run([str(argument) for argument in arguments])


def train(*flags):
    return run("train", "a.gin", "--root_dir=run", *flags)


def logged(folder, name):
    return [json.loads(x)[name] for x in Path(folder, "metrics.jsonl").read_text().splitlines()]


def test_evaluations_are_the_same_after_a_resume_without_a_seed_method():
    assert run("train", "a.gin", "--root_dir=whole") == train("--steps=10") == train() == 0
    assert logged("run", "eval_mean_return") == logged("whole", "eval_mean_return")


def test_the_operative_config_serves_a_new_process_and_continues_the_run():
    assert train("--observer=lottery_parts:Watcher") == 0
    command = ["train", "run/operative_config.gin", "--root_dir=run", "--steps=30"]
    subprocess.run([sys.executable, "-m", "drivetrain", *command], check=True)
    assert logged("run", "figure") == [7] * 6


def test_a_plain_binding_overrides_the_operative_config():
    assert train("--env=CartPole-v1", "--gin_param=collect/load.max_episode_steps = 3") == 0
    again = ["train", "run/operative_config.gin", "--root_dir=again"]
    assert run(*again, "--gin_param=load.max_episode_steps = 2") == 0
    assert [logged("again", x)[-1] for x in ("mean_length", "eval_mean_length")] == [3, 2]


def test_the_folder_can_be_bound():
    assert run("train", "a.gin", "--gin_param=train.root_dir = 'bound'") == 0
    assert "root_dir" not in Path("bound/operative_config.gin").read_text()


def test_what_a_killed_save_left_is_removed():
    assert train("--steps=10") == 0
    Path("run/checkpoints/step-000000000000011.partial").write_bytes(b"PK")
    assert train() == 0
    assert {path.suffix for path in Path("run", checkpoints.FOLDER).iterdir()} == {".zip"}


def test_a_lost_log_is_refused_before_the_result_is_touched(capsys):
    assert train("--steps=10") == 0
    Path("run/metrics.jsonl").unlink()
    assert train() == 1
    assert "has lost lines" in capsys.readouterr().err
    assert Path("run/result.json").exists()


def test_a_run_whose_config_lacks_its_agent_is_explained(capsys):
    assert train() == 0
    Path("run/operative_config.gin").write_text("")
    assert run("evaluate", "run", "--trust_code") == 1
    assert "as in load_run(root_dir, agent=...)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--observer=lottery_parts:OnlySaves"], "both get_state and set_state"),
        (["--observer=lottery_parts:SavesASet"], "['observers']['SavesASet']['seen'] holds a set"),
        (["--observer=recorder", "--gin_param=train.observers = 'a'"], "adds to a list"),
        (["--gin_param=Still.replay_capacity = 1_000_000_000_000_000"], "Cannot build Still"),
    ],
)
def test_a_mistake_shows_before_training(flags, message, capsys):
    assert train(*flags) == 1
    assert message in capsys.readouterr().err
    assert not Path("run/metrics.jsonl").exists()


def test_the_seed_changes_how_a_run_explores():
    assert run("collect", STORED, "--explore", "--episodes=1", "--root_dir=0") == 0
    assert run("collect", STORED, "--explore", "--episodes=1", "--root_dir=1", "--seed=1") == 0
    first, second = (Recording(name).episode_batch().actions[:8].tolist() for name in "01")
    assert first != second


def test_a_run_is_exported_whatever_its_folder_is_called():
    assert run("export", shutil.copytree(STORED, "lr [0.1] *")) == 0
    assert Path("lr [0.1] */export/policy.tflite").read_bytes()[4:8] == b"TFL3"
