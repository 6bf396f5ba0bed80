"""Jobs with an encoder: in workers, resumed, evaluated and exported."""

import gin
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from benchmarks import kills
from drivetrain.jobs._commands import cli
from drivetrain.jobs._run_folder import checkpoints, nest_file
from drivetrain.jobs.runs import load_run

SHORT = ["train.num_envs = 2", "train.unroll_length = 10", "train.eval_episodes = 1"]
SHORT += ["train.eval_max_episode_steps = 8", "train.schedule_steps = 80"]
SHORT += ["train.eval_interval = 40", "train.log_interval = 20"]
ATARI_DQN = [*SHORT, "DQNAgent.learning_starts = 10", "DQNAgent.replay_capacity = 100"]
ATARI_DQN += ["DQNAgent.gradient_steps = 1", "DQNAgent.batch_size = 4", "Cnn.hidden_sizes = (8,)"]


def run(*arguments):
    gin.clear_config()
    return cli.run([str(argument) for argument in arguments])


def train(config, folder, steps, settings, *flags):
    flags = [*flags, *(f"--gin_param={setting}" for setting in settings)]
    assert run("train", config, "--root_dir", folder, "--steps", steps, *flags) == 0


def test_a_recurrent_cnn_in_workers_continues_exactly_and_exports(tmp_path):
    settings = [*SHORT, "PPOAgent.actor_torso = @Recurrent()", "PPOAgent.share_encoder = False"]
    settings += ["PPOAgent.learning_rate = @LinearSchedule()", "LinearSchedule.start = 1e-3"]
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    train("ppo_minatar", whole, 80, settings)
    for steps in 40, 80:
        train("ppo_minatar", parts, steps, settings, "--num_workers=1")
    assert kills.differences(whole, parts) == []
    assert run("export", parts) == 0
    loaded = load_run(parts)
    with loaded.make_env(batch_size=2) as env:
        time_step = env.reset()
        step = loaded.policy.action(time_step)
    act = Interpreter(str(parts / "export/policy.tflite")).get_signature_runner()
    result = act(observation=time_step.observation, state_0=np.zeros((2, 64), np.float32))
    np.testing.assert_allclose(result["next_state_0"], step.state[0], atol=1e-5)


def test_atari_replay_is_saved_by_frames_and_never_read_to_evaluate(tmp_path):
    train("dqn_atari", tmp_path, 40, ATARI_DQN)
    train("dqn_atari", tmp_path, 80, ATARI_DQN)
    (stack,) = checkpoints.load_newest(tmp_path)["agent"]["replay"]["ring"]["stacks"].values()
    assert stack["stacking"] == (4, False)
    *older, newest = sorted((tmp_path / "checkpoints").iterdir())
    for path in older:
        path.unlink()
    frames = stack["newest"].tobytes()
    newest.write_bytes(newest.read_bytes().replace(frames, bytes(len(frames))))
    with pytest.raises(nest_file.DamagedFileError):
        nest_file.load(newest)
    assert run("evaluate", tmp_path, "--episodes=1", "--video", tmp_path / "pong.gif") == 0
    assert run("export", tmp_path) == 0


def test_replay_can_be_left_out_of_checkpoints(tmp_path, capsys):
    settings = [*SHORT, "train.checkpoint_replay = False", "DQNAgent.learning_starts = 10"]
    settings += ["DQNAgent.jit_compile = False", "DQNAgent.gradient_steps = 1"]
    train("dqn_cartpole", tmp_path, 40, settings)
    assert checkpoints.load_newest(tmp_path)["agent"]["replay"] is None
    assert "empty replay" not in capsys.readouterr().err
    train("dqn_cartpole", tmp_path, 80, [*settings, "train.checkpoint_replay = True"])
    assert "goes on with empty replay, so not exactly" in capsys.readouterr().err


def test_a_run_warns_if_onednn_is_set_differently_when_it_continues(tmp_path, capsys, monkeypatch):
    for steps, setting, warns in (40, "0", False), (80, "0", False), (120, "1", True):
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", setting)
        train("dqn_cartpole", tmp_path, steps, [*SHORT, "train.schedule_steps = 120"])
        assert ("TF_ENABLE_ONEDNN_OPTS was 0 and is 1" in capsys.readouterr().err) == warns
        assert load_run(tmp_path).result["exact"] != warns


def test_an_encoder_that_is_not_called_is_explained(tmp_path, capsys):
    flag = "--gin_param=PPOAgent.encoder = @Cnn"
    assert run("train", "ppo_minatar", "--root_dir", tmp_path, flag) == 1
    assert "takes an instance: write @Cnn()" in capsys.readouterr().err
