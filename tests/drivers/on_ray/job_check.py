"""Training jobs switched to Ray by the gin file."""

import json
from functools import partial

import gin
import numpy as np
import pytest

from drivetrain import PPOAgent
from drivetrain.jobs._commands import cli
from drivetrain.jobs._run_folder import checkpoints, run_folder
from drivetrain.jobs.ray_collector import RayCollector
from drivetrain.specs import nest
from tests.jobs import figures_test

SMALL = "train.unroll_length = 16", "train.eval_episodes = 1", "train.num_envs = 4"
SMALL += "train.schedule_steps = 180", "train.eval_interval = 1000", "train.log_interval = 1"


pytestmark = pytest.mark.usefixtures("local_ray")


def train(config, folder, steps, *flags, bindings=()):
    gin.clear_config()
    parameters = [f"--gin_param=drivetrain.{binding}" for binding in (*SMALL, *bindings)]
    command = ["train", config, f"--root_dir={folder}", f"--steps={steps}", "--traceback"]
    assert cli.run([*command, *flags, *parameters]) == 0
    return checkpoints.load_newest(folder)


def test_ppo_resumes_and_learns_what_it_would_without_ray(tmp_path):
    ppo = ["PPOAgent.minibatch_size = 32", "PPOAgent.epochs = 1", "PPOAgent.jit_compile = False"]
    train("ppo_cartpole", tmp_path / "ray", 100, "--gin_file=ray", bindings=ppo)
    on_ray = train("ppo_cartpole", tmp_path / "ray", 180, "--gin_file=ray", bindings=ppo)
    here = train("ppo_cartpole", tmp_path / "here", 180, bindings=ppo)
    assert len(on_ray["collector"]["env"]["actors"]) == 2
    assert on_ray["env_steps"] == here["env_steps"]
    for ours, theirs in zip(*(nest.flatten(x["agent"]) for x in (on_ray, here)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_figures_from_infos_come_from_every_actor(tmp_path):
    where = {"env": figures_test.Ledger, "collector": RayCollector}
    where["agent"] = partial(PPOAgent, epochs=1, jit_compile=False)
    figures_test.test_training_and_evaluation_log_each_kind_of_figure(tmp_path, where)


@pytest.mark.parametrize(("config", "agent"), [("dqn_cartpole", "DQN"), ("sac_pendulum", "SAC")])
def test_off_policy_agents_train(tmp_path, config, agent):
    quick = "learning_starts = 64", "gradient_steps = 2", "jit_compile = False"
    bindings = [f"{agent}Agent.{binding}" for binding in quick]
    saved = train(config, tmp_path, 180, "--gin_file=ray", bindings=bindings)
    assert len(saved["collector"]["env"]["actors"]) == 2
    result = json.loads((tmp_path / run_folder.METRICS).read_text().splitlines()[-1])
    assert 180 <= result["env_steps"] < 180 + 64
    assert np.isfinite([result["loss"], result["eval_mean_return"]]).all()


# On LiteRT, and as a function, for which each actor has to load TensorFlow.
@pytest.mark.parametrize(("config", "actors"), [("ppo_minatar", 2), ("ppo_atari", 1)])
def test_an_encoder_learns_what_it_would_without_ray(tmp_path, config, actors):
    small = ["PPOAgent.epochs = 1", "Cnn.hidden_sizes = (8,)", "train.eval_max_episode_steps = 5"]
    shared_out = [*small, f"RayCollector.num_actors = {actors}"]
    on_ray = train(config, tmp_path / "ray", 50, "--gin_file=ray", bindings=shared_out)
    here = train(config, tmp_path / "here", 50, bindings=small)
    for ours, theirs in zip(*(nest.flatten(x["agent"]) for x in (on_ray, here)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_overlap_resumes_and_learns_what_it_would_without_ray(tmp_path):
    ppo = ["PPOAgent.epochs = 1", "PPOAgent.jit_compile = False", "train.unroll_length = 8"]
    for steps in 100, 180:
        on_ray = train(
            "ppo_cartpole", tmp_path / "ray", steps, "--gin_file=ray", "--overlap", bindings=ppo
        )
    here = train("ppo_cartpole", tmp_path / "here", 180, "--overlap", bindings=ppo)
    for part in "agent", "held":
        for ours, theirs in zip(*(nest.flatten(x[part]) for x in (on_ray, here)), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
