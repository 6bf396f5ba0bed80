"""Jobs on games of several agents."""

import json
import runpy
from functools import partial
from pathlib import Path

import gin
import pytest
from PIL import Image

from benchmarks.kills import read_log
from drivetrain import HistoryWrapper, Recording, load_run, train
from drivetrain.environments import suite_pettingzoo
from drivetrain.environments.wrappers import PyEnvironmentBaseWrapper
from drivetrain.jobs._commands import cli
from tests import games
from tests.jobs.scripted import Digest

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def run(folder, env, steps, **settings):
    small = {"num_envs": 2, "unroll_length": 7, "eval_episodes": 3, "eval_max_episode_steps": 30}
    small |= {"eval_interval": 10**6, "log_interval": 1, "schedule_steps": 10**6}
    return train(folder, env=env, agent=Digest, steps=steps, **small | settings)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (games.paying, {"env_wrappers": [partial(HistoryWrapper, history_length=2)]}),
        (lambda: HistoryWrapper(suite_pettingzoo.wrap(games.paying()), 2), {}),
        ("mpe2.simple_spread_v4:parallel_env", {"num_workers": 1}),
    ],
)
def test_a_run_that_continues_in_mid_game_equals_an_unbroken_one(tmp_path, env, settings):
    run(tmp_path / "whole", env, 250, **settings | {"num_workers": 0})
    for steps in 60, 250:
        run(tmp_path / "parts", env, steps, **settings)
    whole, parts = ([x["weight"] for x in read_log(tmp_path / y)] for y in ("whole", "parts"))
    assert whole == parts


def test_a_job_counts_records_scores_and_films_agents(tmp_path, capsys):
    result = run(tmp_path, "tests.games:paying", 1, unroll_length=10, observers=["recorder"])
    assert (result["env_steps"], read_log(tmp_path)[-1]["episodes"]) == (4 * 8, 4 * 3)
    assert Recording(tmp_path / "recording").num_steps == 4 * 8
    assert result["eval_mean_return"] == pytest.approx(2 * 8 / 3)
    capsys.readouterr()
    video = tmp_path / "game.gif"
    flags = ["--episodes=2", "--json", f"--video={video}", "--trust_code"]
    assert cli.run(["evaluate", str(tmp_path), *flags]) == 0
    assert json.loads(capsys.readouterr().out)["mean_length"] == 4
    with Image.open(video) as frames:
        assert (frames.n_frames, frames.info["duration"]) == (5, 250)
    assert load_run(tmp_path, trust_code=True).make_env().batch_size == 3
    assert cli.run(["check", "tests.games:paying", "--steps=20"]) == 0
    assert (
        cli.run(["collect", "tests.games:paying", "--episodes=6", f"--root_dir={tmp_path}/r"]) == 0
    )


def test_evaluation_ends_a_game_that_would_not(tmp_path):
    result = run(tmp_path, games.endless, 1)
    assert (result["eval_mean_return"], result["eval_capped_episodes"]) == ((2 + 30) / 2, 3)


def test_the_self_play_example_trains_against_its_snapshot(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/self_play/tic_tac_toe.py"))
    gin.bind_parameter("drivetrain.PPOAgent.jit_compile", False)
    gin.bind_parameter("drivetrain.train.eval_interval", 10**6)
    assert (
        min(example["main"](tmp_path, generations=2, steps=3000, games=200)) > 0.7
    )  # Random: 0.58.
    assert example["snapshot"].cache_info().hits >= 24


class PaysItsCount(PyEnvironmentBaseWrapper):
    count, is_frozen = 0, False

    def _step(self, action):
        time_step = self._env.step(action)
        paid = time_step._replace(reward=self.count * time_step.is_last().astype("float32"))
        self.count += not self.is_frozen
        return paid

    def get_statistics(self):
        return self.count

    def set_statistics(self, count):
        self.count, self.is_frozen = count, True


def test_a_wrapper_around_the_agents_gets_its_statistics_with_workers_too(tmp_path):
    result = run(tmp_path, games.paying, 1, env_wrappers=[PaysItsCount], num_workers=1)
    assert result["eval_mean_return"] in (6, 7)  # Of the unroll's 7 steps, one may be a reset.
