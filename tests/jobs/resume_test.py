import json
import random
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gin
import gymnasium
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks import kills
from drivetrain.jobs._commands import cli
from drivetrain.jobs._logging.job_log import JobLog
from drivetrain.jobs._run_folder import checkpoints
from drivetrain.jobs._run_folder.run_folder import RunFolder
from drivetrain.recordings.recording import Recording
from drivetrain.trajectories.time_step import StepType
from tests import fakes

STORED = Path(__file__).parent / "run_version_1"
SETTINGS = [
    "train.num_envs = 2",
    "train.unroll_length = 20",
    "train.eval_episodes = 2",
    "train.checkpoint_seconds = 0",
    "Mlp.hidden_sizes = (4,)",
    "PPOAgent.epochs = 1",
    "PPOAgent.jit_compile = False",
    "PPOAgent.normalize_observations = True",
]
LONGER = "--steps=600", "--gin_param=train.schedule_steps = 600"
JOB = ["ppo_cartpole", "--steps=400", *(f"--gin_param={setting}" for setting in SETTINGS)]


def train(folder, *flags):
    gin.clear_config()
    return cli.run(["train", *JOB, f"--root_dir={folder}", *flags])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert train(folder) == 0
    return folder


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy")


def test_runs_killed_at_random_end_like_an_uninterrupted_one(tmp_path):
    job = [*JOB, "--steps=4000", "--observer=recorder", "--num_workers=1"]
    kills.finish(job, tmp_path / "whole")
    rng = random.Random(0)
    assert kills.kill(job, tmp_path / "killed", 0.2, rng, during_save=False)
    assert kills.kill(job, tmp_path / "killed", 0.5, rng, during_save=True)
    kills.finish(job, tmp_path / "killed")
    assert kills.differences(tmp_path / "whole", tmp_path / "killed") == []
    whole, killed = (Recording(tmp_path / x / "recording") for x in ("whole", "killed"))
    fakes.assert_same(killed.episode_batch().observations, whole.episode_batch().observations)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(whole, copy, capsys):
    *_, newest = paths = sorted((copy / "checkpoints").iterdir())
    assert len(paths) == checkpoints.KEPT
    newest.write_bytes(newest.read_bytes()[:-100])
    assert train(copy) == 0
    assert f"warning: {newest} is damaged" in capsys.readouterr().err
    assert kills.differences(whole, copy) == []
    steps = [e.step for e in EventAccumulator(str(copy / "tensorboard")).Reload().Scalars("loss")]
    assert steps == [line["env_steps"] for line in kills.read_log(whole)]


def test_a_finished_run_is_left_alone(copy, capsys):
    before = contents(copy)
    assert train(copy, "--seed=0", "--gin_param=PPOAgent.value_coefficient = 0.5") == 0
    assert "has finished" in capsys.readouterr().out
    assert contents(copy) == before


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--gin_param=PPOAgent.gamma = 0.5", "drivetrain.PPOAgent.gamma was 0.98 and is 0.5"),
        ("--gin_param=collect/load.max_episode_steps = 9", "max_episode_steps was None and is 9"),
        ("--seed=1", "drivetrain.train.seed was 0 and is 1"),
        ("--observer=recorder", "observers was [] and is ['recorder']"),
        ("--steps=100", "cannot end at 100"),
    ],
)
def test_other_settings_are_refused_by_name(copy, flag, message, capsys):
    before = contents(copy)
    assert train(copy, flag) == 1
    assert message in capsys.readouterr().err
    assert contents(copy) == before


def test_more_steps_extend_an_annealed_run_only_with_a_later_end(whole, copy, capsys):
    assert train(copy, "--steps=600") == 1
    assert "the learning rate is 0" in capsys.readouterr().err
    assert train(copy, *LONGER) == 0
    assert kills.read_log(copy)[: len(kills.read_log(whole))] == kills.read_log(whole)
    assert json.loads((copy / "result.json").read_text())["env_steps"] >= 600
    old, new = (checkpoints.load_newest(x)["agent"]["networks"]["actor"][0] for x in (whole, copy))
    assert (old != new).any()


def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(copy, capsys):
    saved = checkpoints.load_newest(copy)
    del saved["collector"]["policy_state"]
    checkpoints.save(copy, saved["env_steps"], saved)
    before = contents(copy)
    assert train(copy, *LONGER) == 1
    assert "may have changed since it was saved: it lacks 'policy_state'" in capsys.readouterr().err
    assert contents(copy) == before


def test_a_second_job_on_the_folder_is_refused(copy, capsys):
    with RunFolder(copy):
        assert train(copy, "--steps=600") == 1
    assert "another job is running there" in capsys.readouterr().err


def test_files_without_a_checkpoint_are_not_overwritten(copy, capsys):
    shutil.rmtree(copy / "checkpoints")
    assert train(copy) == 1
    assert "no checkpoint to continue from" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits(whole, tmp_path, number, monkeypatch, capsys):
    log = JobLog.write

    def log_and_signal(folder, metrics):
        log(folder, metrics)
        if 100 < metrics["env_steps"] < 140:
            signal.raise_signal(number)

    with monkeypatch.context() as patch:
        patch.setattr(JobLog, "write", log_and_signal)
        assert train(tmp_path, "--gin_param=train.checkpoint_seconds = 999") == 128 + number
    assert f"on {number.name}" in capsys.readouterr().err
    assert 100 < checkpoints.load_newest(tmp_path)["env_steps"] < 140
    assert train(tmp_path, "--gin_param=train.checkpoint_seconds = 999") == 0
    assert kills.differences(whole, tmp_path) == []


def test_a_failed_write_leaves_the_last_good_checkpoint(copy):
    before = contents(copy / "checkpoints")
    limit = min(map(len, before.values())) // 2
    process = subprocess.run(
        [
            sys.executable,
            "-B",
            "-m",
            "drivetrain",
            "train",
            *JOB,
            f"--root_dir={copy}",
            *LONGER,
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 1
    assert "File too large. Earlier ones are whole." in process.stderr.splitlines()[-1]
    assert contents(copy / "checkpoints") == before


def test_a_run_stored_in_format_version_1_continues(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    done = kills.read_log(folder)
    config = str(folder / "operative_config.gin")
    assert cli.run(["train", config, f"--root_dir={folder}", *LONGER]) == 0
    log = kills.read_log(folder)
    assert log[: len(done)] == done
    assert log[-1]["env_steps"] >= 600 > done[-1]["env_steps"]


def test_a_run_whose_learning_rate_stays_extends_without_a_word(tmp_path, capsys):
    for steps in (80, 160):
        assert train(tmp_path, f"--steps={steps}", "--gin_param=PPOAgent.anneal = False") == 0
    assert "warning" not in capsys.readouterr().err


def numpy_cartpoles():
    return gymnasium.make_vec("CartPole-v1", 128, vectorization_mode="vector_entry_point")


@pytest.mark.parametrize("collector", ["PyCollector", "CompiledCollector"])
def test_episodes_of_a_batch_that_cannot_save_are_recorded_as_truncated(
    tmp_path, collector, capsys
):
    job = [f"--env={__name__}:numpy_cartpoles", "--observer=recorder"]
    job += ["--gin_param=PPOAgent.anneal = False"]
    job += ["--gin_param=import drivetrain.jobs.compiled_collector"]
    job += [f"--gin_param=train.collector = @drivetrain.{collector}"]
    assert train(tmp_path, *job, "--steps=4000") == 0
    saved = checkpoints.load_newest(tmp_path)["collector"]["env"]
    step_types = saved.get("python", saved)["time_step"][0]
    assert 0 < np.count_nonzero(step_types == StepType.LAST) < 128
    assert train(tmp_path, *job, "--steps=7000") == 0
    assert "are truncated" in capsys.readouterr().err
    episodes = Recording(tmp_path / "recording").episode_batch()
    assert np.count_nonzero(episodes.rewards == 0) == np.count_nonzero(step_types != StepType.LAST)


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("PPOAgent.seed = 3", "drivetrain.PPOAgent.seed has no effect: the job sets it itself"),
        ("load.batch_size = 3", "drivetrain.load.batch_size has no effect"),
        ("evl/load.max_episode_steps = 3", "so far has the scope 'evl'. Did you mean 'eval'?"),
        ("eval/load.max_episode_steps = 3", None),
    ],
)
def test_a_binding_that_reaches_nothing_is_pointed_out(tmp_path, binding, message, capsys):
    extra = tmp_path / "extra.gin"
    extra.write_text(f"\n{binding}\nload.max_episode_steps = 50\n")
    assert train(tmp_path / "run", "--steps=40", f"--gin_file={extra}") == 0
    warned = [line for line in capsys.readouterr().err.splitlines() if "warning" in line]
    assert len(warned) == bool(message)
    assert all("extra.gin, line 2" in line and message in line for line in warned)
