import json
from pathlib import Path

import gin
import pytest

from drivetrain.jobs._commands import cli
from drivetrain.recordings.recording import Recording

REINFORCE = str(Path(__file__).parents[2] / "examples" / "reinforce" / "reinforce.gin")


def collect(source, folder, *flags):
    gin.clear_config()
    assert cli.run(["collect", str(source), "--root_dir", str(folder), *flags]) == 0
    return Recording(folder).episode_batch()


def test_a_random_policy_keeps_to_the_mask_and_its_seed(tmp_path):
    first, again = (collect("connect_four", tmp_path / n, "--episodes", "7") for n in "ab")
    assert len(first.lengths) == 7
    assert first.actions.tolist() == again.actions.tolist()


def test_a_recording_is_never_overwritten(tmp_path, capsys):
    collect("CartPole-v1", tmp_path, "--episodes", "2")
    assert cli.run(["collect", "CartPole-v1", "--root_dir", str(tmp_path)]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert len(Recording(tmp_path).episode_batch().lengths) == 2


@pytest.mark.parametrize("observer", ["misspelt", "builtins:object"])
def test_a_bad_observer_leaves_the_folder_free_for_the_next_try(tmp_path, capsys, observer):
    flags = ["--root_dir", str(tmp_path), "--observer", observer]
    assert cli.run(["collect", "CartPole-v1", *flags]) == 1
    assert "observer" in capsys.readouterr().err
    assert len(collect("CartPole-v1", tmp_path, "--episodes", "2")) == 2


def test_a_misspelt_source_is_neither_an_environment_nor_a_folder(tmp_path, capsys):
    assert cli.run(["collect", "runs/misspelt", "--root_dir", str(tmp_path)]) == 1
    assert "no run's folder of that name either" in capsys.readouterr().err


def test_the_example_agent_learns_and_its_run_can_be_recorded(tmp_path):
    run = tmp_path / "run"
    flags = ["--steps=30000", "--observer=recorder", "--gin_param=train.eval_episodes = 4"]
    assert cli.run(["train", REINFORCE, "--root_dir", str(run), *flags]) == 0
    assert json.loads((run / "result.json").read_text())["eval_mean_return"] > 100
    steps = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])["env_steps"]
    assert Recording(run / "recording").num_steps == steps
    assert collect(run, tmp_path / "trained", "--episodes=3", "--trust_code").lengths.mean() > 100
