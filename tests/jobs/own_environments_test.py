"""A job's promises on users' own environments: exact resume, one seed, and a fair evaluation."""

import json
import zipfile

import gin
import numpy as np
import pytest

from benchmarks.kills import read_log
from drivetrain.jobs.errors import JobError
from drivetrain.jobs.train import train
from tests import own_environments as own
from tests.jobs import scripted  # noqa: F401 - It registers Digest.

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def run(folder, env, steps=150, **settings):
    """The log of a job that starts as in a new process."""
    own.SHARED.bit_generator.state, own.TOTAL = np.random.default_rng(0).bit_generator.state, 0
    name = env if env[:4] in ("ALE/", "Cart") else f"{own.__name__}:{env}"
    small = {"num_envs": 2, "unroll_length": 5, "eval_episodes": 2, "eval_max_episode_steps": 50}
    small |= {"eval_interval": 10**6, "log_interval": 1, "schedule_steps": 10**6}
    gin.clear_config()
    for setting, value in {"env": name, "agent": gin.config.parse_value("@Digest")}.items():
        gin.bind_parameter(f"drivetrain.train.{setting}", value)
    train(folder, steps=steps, **small | settings)
    return read_log(folder)


def weights(log):
    return [line["weight"] for line in log]


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("normalized_pendulum", {}),
        ("normalized_hopper", {}),
        ("normalized_rows", {}),
        ("CountsEpisodes", {}),
        ("with_bonus", {}),
        ("DrawsGlobally", {}),
        ("DrawsGlobally", {"num_workers": 2}),
        ("Twister", {}),
        ("DrawsFromModule", {}),
        ("Simulated", {}),
        ("Walk", {"env_wrappers": [own.RunningMean]}),
        ("normalized_rows", {"env_wrappers": [own.RunningMean]}),
        ("small_highway", {"num_envs": 1, "eval_episodes": 1}),
        ("sticky_pong", {"num_envs": 1, "eval_episodes": 1}),
        ("ALE/Pong-v5", {"eval_episodes": 1}),
    ],
    ids=str,
)
def test_a_run_that_continues_in_mid_episode_equals_an_unbroken_one(tmp_path, env, settings):
    whole = run(tmp_path / "whole", env, **settings)
    run(tmp_path / "broken", env, 52, **settings)
    broken = run(tmp_path / "broken", env, **settings)
    assert weights(broken) == weights(whole)
    assert broken[-1] == whole[-1]


def test_a_counter_in_a_module_is_restored(tmp_path):
    whole = run(tmp_path / "whole", "CountsInModule")
    run(tmp_path / "broken", "CountsInModule", 52, checkpoint_seconds=0)
    # The last evaluation counted too, so go back to before it.
    max((tmp_path / "broken/checkpoints").iterdir()).unlink()
    assert weights(run(tmp_path / "broken", "CountsInModule", checkpoint_seconds=0)) == weights(
        whole
    )


def test_workers_draw_distinct_streams_that_the_seed_fixes(tmp_path):
    one, other = (run(tmp_path / x, "DrawsGlobally", 30, num_workers=2) for x in "ab")
    assert one == other
    assert all(line["rows_differ"] for line in one)


@pytest.mark.parametrize("env", ["DrawsGlobally", "DrawsFromModule", "Simulated"])
def test_how_often_a_job_evaluates_does_not_change_its_training(tmp_path, env):
    often, once = run(tmp_path / "often", env, eval_interval=20), run(tmp_path / "once", env)
    assert weights(often) == weights(once)


@pytest.mark.parametrize(
    ("env", "workers"), [("normalized_walk", 0), ("normalized_walk", 1), ("normalized_rows", 0)]
)
def test_evaluation_has_the_statistics_of_training(tmp_path, env, workers):
    # Training sees places of 2.25 ± 1.5, and evaluation stays at 0.5 ± 0.3.
    log = run(tmp_path, env, 3000, unroll_length=500, num_workers=workers)
    assert log[-1]["eval_mean_return"] == pytest.approx(7 * (0.5 - 2.25) / 1.5, abs=2)


def test_evaluation_has_the_statistics_of_a_vector_wrapper(tmp_path):
    log = run(tmp_path, "normalized_vector", 90, unroll_length=50)
    assert log[-1]["eval_mean_return"] == pytest.approx(7 * 2 * 101)  # 7 times its count.


def evaluate(folder, capsys, *flags):
    from drivetrain.jobs._commands import cli

    capsys.readouterr()
    gin.clear_config()
    assert cli.run(["evaluate", str(folder), "--json", "--trust_code", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_evaluate_command_has_the_statistics_too(tmp_path, capsys):
    run(tmp_path, "normalized_walk", 3000, unroll_length=500)
    assert evaluate(tmp_path, capsys)["mean_return"] == pytest.approx(-8.2, abs=1)


def test_evaluations_with_different_seeds_share_no_episode(tmp_path, capsys, monkeypatch):
    run(tmp_path, "Walk", 10)
    starts, pay = [], own.Walk.pay
    monkeypatch.setattr(own.Walk, "pay", lambda env: starts.append(pay(env)) or 0)
    seen = []
    for seed in 0, 1, 0:
        evaluate(tmp_path, capsys, "--episodes=8", f"--env={own.__name__}:Walk", f"--seed={seed}")
        seen.append(set(starts))
        starts.clear()
    assert seen[0] == seen[2]
    assert len(seen[0]) == 8 * 7
    assert not seen[0] & seen[1]


@pytest.mark.parametrize(("env", "capped"), [("Endless", 2), ("Walk", 0)])
def test_episodes_that_reach_the_cap_are_counted(tmp_path, capsys, env, capped):
    assert run(tmp_path, env, 10)[-1]["eval_capped_episodes"] == capped
    assert ("2 of them reached" in capsys.readouterr().out) == bool(capped)
    assert json.loads((tmp_path / "result.json").read_text())["eval_capped_episodes"] == capped


@pytest.mark.parametrize("rows", [1, 2])
def test_a_factory_that_gives_one_object_is_refused(tmp_path, rows):
    with pytest.raises(JobError, match="the same Walk each time"):
        run(tmp_path, "always_the_same", num_envs=rows)


@pytest.mark.parametrize(("rows", "workers"), [(1, 0), (2, 2)])
def test_a_simulator_that_allows_one_instance_trains_and_evaluates(tmp_path, capsys, rows, workers):
    log = run(tmp_path, "OnlyOne", 20, num_envs=rows, num_workers=workers)
    assert log[-1]["eval_mean_length"] == 7
    assert evaluate(tmp_path, capsys, "--episodes=3")["mean_length"] == 7
    assert not own.OnlyOne.is_open


def test_two_such_simulators_in_one_process_get_the_remedy(tmp_path):
    with pytest.raises(RuntimeError, match="num_workers to the same number as num_envs"):
        run(tmp_path, "OnlyOne")
    assert not own.OnlyOne.is_open


def test_a_checkpoint_has_no_more_members_for_more_rows(tmp_path):
    for rows in 2, 64:
        run(tmp_path / str(rows), "CartPole-v1", 10, num_envs=rows)
    few, many = (zipfile.ZipFile(max(tmp_path.glob(f"{x}/checkpoints/*"))) for x in (2, 64))
    with few, many:
        assert len(many.namelist()) <= len(few.namelist()) + 2 < 20
