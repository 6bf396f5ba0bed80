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


@pytest.mark.filterwarnings("ignore:Schedules still end")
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
    assert cli.run(["evaluate", str(tmp_path), "--episodes=2", "--json", f"--video={video}"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_length"] == 4
    with Image.open(video) as frames:
        assert (frames.n_frames, frames.info["duration"]) == (5, 250)
    assert load_run(tmp_path).make_env().batch_size == 3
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


class Drifting(PyEnvironmentBaseWrapper):
    """It learns a float, which starts from another value in evaluation."""

    def __init__(self, env):
        super().__init__(env)
        self.level = 5.0 if gin.current_scope() == ["eval"] else 0.0

    def _step(self, action):
        self.level += 0.5
        return self._env.step(action)


def test_statistics_that_evaluation_cannot_take_are_named_with_workers_too(tmp_path):
    with pytest.warns(UserWarning, match="Evaluation does not get what Drifting learned"):
        run(tmp_path, games.paying, 1, env_wrappers=[Drifting], num_workers=1)
