"""Runs that were trained on the defaults of 8e8ff2e keep them, whatever continues them."""

import json
import shutil
from functools import partial
from pathlib import Path

import gin
import pytest

from drivetrain import Cnn, DQNAgent, Mlp, load_run, train
from drivetrain.jobs._commands import cli
from drivetrain.jobs._run_folder import checkpoints
from drivetrain.jobs.errors import JobError
from tests import fakes
from tests.released.environments_8e8ff2e import Sights

RUNS = Path(__file__).parent / "runs_8e8ff2e"
DQN = partial(
    DQNAgent,
    encoder=Cnn((1,), (3,), (3,), ()),
    torso=Mlp(()),
    learning_starts=4,
    replay_capacity=40,
    jit_compile=False,
)
JOB = {"env": Sights, "num_envs": 2, "unroll_length": 8, "eval_episodes": 4}
JOB |= {"schedule_steps": 1000, "eval_interval": 32, "log_interval": 32}


@pytest.mark.parametrize(("name", "score"), [("ppo_flat", 10.9), ("dqn_cnn", 6.55)])
def test_the_policy_scores_what_that_release_evaluates_it_at(name, score, capsys):
    assert cli.run(["evaluate", str(RUNS / name), "--episodes=20", "--json", "--trust_code"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] == pytest.approx(score)


def test_the_same_script_extends_a_run_twice_and_a_new_run_gets_the_new_defaults(tmp_path):
    folder, job = shutil.copytree(RUNS / "dqn_cnn", tmp_path / "old"), JOB | {"agent": DQN}
    for steps in 64, 96:
        train(folder, steps=steps, **job)
    state = checkpoints.load_newest(folder)["agent"]
    assert state["normalizers"] == {}
    assert state["optimizers"]["q"][0] % 128 == 0
    assert state["optimizers"]["q"][1] == pytest.approx(1e-3)
    assert not gin.get_bindings(DQNAgent)

    with pytest.raises(JobError, match="batch_size was 64 and is 32"):
        train(folder, steps=128, **job | {"agent": partial(DQN, batch_size=32)})
    with pytest.raises(JobError, match="channel_axis"):
        train(tmp_path / "new", steps=16, **job)


def test_a_warm_start_keeps_the_defaults_that_the_weights_depend_on(tmp_path):
    agent = partial(DQN, learning_rate=0.0)
    for steps in 16, 32:
        train(tmp_path, agent=agent, steps=steps, init_from=RUNS / "dqn_cnn", **JOB)
    runs = load_run(tmp_path), load_run(RUNS / "dqn_cnn", env=Sights)
    fakes.assert_same(*(run.policy.actor.model.get_weights() for run in runs))
    assert "action_mask" in runs[0].policy.time_step_spec.observation
    assert "DQNAgent.batch_size = 256" in (tmp_path / "operative_config.gin").read_text()
