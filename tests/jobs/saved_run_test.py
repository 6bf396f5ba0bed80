import json
import re
import subprocess
import sys
from pathlib import Path

import gin
import numpy as np
import pytest
from PIL import Image

from drivetrain.jobs._commands import cli
from drivetrain.jobs._commands.evaluate_command import confidence_interval
from drivetrain.jobs.runs import load_run
from tests import fakes

CARTPOLE = Path(__file__).parent / "run_version_1"
WITHOUT_DRIVETRAIN = """
import sys

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

loaded = tf.saved_model.load("export/saved_model")
data = np.load("steps.npz")
lite = Interpreter("export/policy.tflite").get_signature_runner()
for act in (loaded.signatures["serving_default"], lite):
    state = np.zeros((3, 32), np.float32)
    for time in range(data["action"].shape[1]):
        np.testing.assert_allclose(state, data["state"][:, time], atol=1e-5)
        result = act(observation=data["observation"][:, time], state_0=state)
        np.testing.assert_allclose(result["action"], data["action"][:, time], atol=1e-5)
        state = np.array(result["next_state_0"])
assert "drivetrain" not in sys.modules
"""


def run(*arguments):
    gin.clear_config()
    return cli.run([str(argument) for argument in arguments])


def test_evaluate_prints_a_mean_with_its_interval(capsys):
    assert run("evaluate", CARTPOLE, "--episodes=30", "--json") == 0
    metrics = json.loads(capsys.readouterr().out)
    assert (metrics["episodes"], metrics["mean_return"]) == (30, metrics["mean_length"])
    assert metrics["ci95_low"] < metrics["mean_return"] < metrics["ci95_high"]
    assert run("evaluate", CARTPOLE, "--episodes=30") == 0
    numbers = re.search(r"\nMean return (.*) over 30 .* (.*) to (.*)\.\n", capsys.readouterr().out)
    assert float(numbers[1]) == pytest.approx(metrics["mean_return"], abs=1e-3)


def test_the_interval_is_two_standard_errors_wide_on_each_side():
    values = np.random.default_rng(0).normal(5, 2, 400)
    expected = values.mean() + np.array([-1.96, 1.96]) * values.std() / 20
    assert confidence_interval(values) == pytest.approx(expected, abs=0.02)


def test_an_episode_is_filmed(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    flags = ["evaluate", CARTPOLE, "--episodes=1", "--json", "--video"]
    assert run(*flags, tmp_path / "a.gif") == 0
    length = json.loads(capsys.readouterr().out)["mean_length"]
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.size == (600, 400)
        assert length / 2 < gif.n_frames <= length + 1  # Equal frames are merged.
    assert run(*flags, tmp_path / "a.mp4") == 0
    assert (
        pytest.importorskip("imageio_ffmpeg").count_frames_and_secs(tmp_path / "a.mp4")[0]
        == length + 1
    )
    assert run(*flags, tmp_path / "a.gif") == 1
    assert "exists already" in capsys.readouterr().err


def test_text_renderings_are_filmed_and_masks_are_exported(tmp_path):
    settings = ["train.num_envs = 2", "train.eval_episodes = 1", "PPOAgent.jit_compile = False"]
    flags = [f"--gin_param={setting}" for setting in settings]
    assert run("train", "ppo_connect_four", "--steps=1", "--root_dir", tmp_path, *flags) == 0
    assert run("evaluate", tmp_path, "--episodes=1", "--video", tmp_path / "game.gif") == 0
    with Image.open(tmp_path / "game.gif") as gif:
        assert gif.n_frames >= 4
    assert run("export", tmp_path) == 0

    from ai_edge_litert.interpreter import Interpreter

    act = Interpreter(str(tmp_path / "export/policy.tflite")).get_signature_runner()
    inputs = {
        k: np.zeros((7, *x["shape"][1:]), x["dtype"]) for k, x in act.get_input_details().items()
    }
    inputs["observation_action_mask"][range(7), range(7)] = 1
    assert act(**inputs)["action"].tolist() == list(range(7))


def test_exports_act_alike_without_drivetrain_with_normalisation_and_memory(tmp_path, capsys):
    settings = ["normalize_observations = True", "jit_compile = False"]
    flags = [f"--gin_param=PPOAgent.{setting}" for setting in settings]
    flags += ["--env=Pendulum-v1", "--steps=1", "--gin_param=train.eval_episodes = 1"]
    assert run("train", "ppo_rnn_memory", "--root_dir", tmp_path, *flags) == 0
    assert run("export", tmp_path) == 0
    loaded = load_run(tmp_path)
    with loaded.make_env(batch_size=3) as env:
        trajectory, _, (state,) = fakes.unroll(env, loaded.policy, 10)
    assert trajectory.action.std() > 1e-3
    np.savez(
        tmp_path / "steps",
        observation=trajectory.observation,
        action=trajectory.action,
        state=state,
    )
    subprocess.run([sys.executable, "-c", WITHOUT_DRIVETRAIN], cwd=tmp_path, check=True)
    assert run("export", tmp_path) == 1
    assert "exists already" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["evaluate", "export"])
def test_a_folder_that_is_no_run_is_refused(command, tmp_path, capsys):
    assert run(command, tmp_path) == 1
    assert "is not a run with a checkpoint" in capsys.readouterr().err
