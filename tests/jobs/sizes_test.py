"""Sizes that no machine could serve, and a machine that lacks a module."""

import subprocess
import sys

import pytest

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium
from drivetrain.jobs._commands import cli
from tests import fakes

MEMORY = "GB of memory"


@pytest.mark.parametrize(
    ("config", "settings", "limit"),
    [
        ("ppo_cartpole", {"train.num_envs": 10**9}, "at most 1,048,576"),
        ("ppo_cartpole", {"train.num_envs": 10**6}, "at most 131,072"),
        ("ppo_cartpole", {"train.num_workers": 10**5, "train.num_envs": 10**5}, "at most 1,024"),
        ("ppo_cartpole", {"train.eval_episodes": 10**12}, "at most 1,048,576"),
        ("ppo_cartpole", {"train.unroll_length": 10**12}, MEMORY),
        ("ppo_cartpole", {"PPOAgent.epochs": 10**9}, "at most 1,048,576"),
        ("dqn_cartpole", {"DQNAgent.gradient_steps": 10**12}, "at most 1,048,576"),
        ("dqn_cartpole", {"DQNAgent.batch_size": 10**12}, MEMORY),
        ("dqn_cartpole", {"DQNAgent.n_steps": 10**12}, "at most 1,048,576"),
        ("ppo_rnn_memory", {"Recurrent.units": 10**7}, MEMORY),
        ("dqn_cartpole", {"Mlp.hidden_sizes": (10**6, 10**6), "DQNAgent.torso": "@Mlp()"}, MEMORY),
    ],
)
def test_a_job_states_the_limit_and_leaves_no_folder(tmp_path, capsys, config, settings, limit):
    flags = [f"--gin_param={name} = {value}" for name, value in settings.items()]
    assert cli.run(["train", config, f"--root_dir={tmp_path / 'run'}", *flags]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert next(iter(settings)).partition(".")[2] in line
    assert limit in line
    assert not (tmp_path / "run").exists()


def test_a_program_of_ones_own_is_told_too():
    with pytest.raises(ValueError, match="batch_size must be at most 131,072"):
        suite_gymnasium.load("CartPole-v1", batch_size=10**9)
    env = fakes.lasting(3)
    with pytest.raises(ValueError, match=f"length 1,000,000,000,000.*{MEMORY}"):
        PyDriver(env, fakes.zero_policy(), []).unroll(env.reset(), (), 10**12)


def test_help_needs_no_fcntl():
    program = "import sys; sys.modules['fcntl'] = None; from runpy import run_module; "
    program += "run_module('drivetrain', run_name='__main__')"
    command = [sys.executable, "-c", program, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "collect" in done.stdout
