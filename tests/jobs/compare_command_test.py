import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gin
import numpy as np
import pytest
from PIL import Image

from drivetrain.jobs._commands import cli
from drivetrain.jobs._comparison import groups, plot, report, statistics
from drivetrain.policies.random_py_policy import RandomPyPolicy

RUN = Path(__file__).parent / "run_version_1"
CONFIG = """
drivetrain.train.agent = @Wanderer
drivetrain.train.steps = 6e1
drivetrain.train.num_envs = 2
drivetrain.train.unroll_length = 1e1
drivetrain.train.eval_episodes = 3
drivetrain.train.eval_interval = 30
"""


@gin.configurable
class Wanderer:
    """Acts at random, and sends its process a signal on a chosen update."""

    updates_before_signal = -1

    def __init__(self, time_step_spec, action_spec, *, seed, rate=0.5):
        self.policy, self.collect_policy = (
            RandomPyPolicy(time_step_spec, action_spec, seed=seed + offset) for offset in (0, 1)
        )

    def train(self, unroll, progress):
        Wanderer.updates_before_signal -= 1
        if Wanderer.updates_before_signal == 0:
            os.kill(os.getpid(), signal.SIGTERM)
        return {}

    def get_state(self):
        return [self.policy.get_state(), self.collect_policy.get_state()]

    def set_state(self, state):
        self.policy.set_state(state[0])
        self.collect_policy.set_state(state[1])


def run(*arguments):
    gin.clear_config()
    return cli.run([str(argument) for argument in arguments])


def read_log(folder):
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) | {"train_seconds": None} for line in lines]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "wander.gin"
    path.write_text(CONFIG)
    return path


@pytest.fixture(scope="module")
def sweep(config, tmp_path_factory):
    """Two rates, on three seeds and on one."""
    root = tmp_path_factory.mktemp("sweep")
    flags = ["train", config, "--root_dir"]
    assert run(*flags, root / "a/b", "--seeds=0,1", "--gin_param=Wanderer.rate = 10") == 0
    same = ["--gin_param=Wanderer.rate = 10", "--gin_param=train.checkpoint_seconds = 9"]
    assert run(*flags, root / "c", "--seed=2", "--steps=60", *same) == 0
    assert run(*flags, root / "d", "--gin_param=Wanderer.rate = 2") == 0
    return root


def test_runs_are_grouped_by_the_settings_that_matter(sweep, capsys):
    assert run("compare", sweep, sweep / "a", "--json") == 0
    printed = capsys.readouterr()
    assert printed.err == "Comparing runs...\n"
    single, three = json.loads(printed.out)["groups"]
    assert [list(group["settings"].values()) for group in (single, three)] == [["2"], ["10"]]
    assert (single["ci95_low"], single["ci95_high"]) == (None, None)
    results = [json.loads(Path(x["path"], "result.json").read_text()) for x in three["runs"]]
    assert [result["seed"] for result in results] == [0, 1, 2]
    assert three["iqm"] == pytest.approx(np.mean([x["eval_mean_return"] for x in results]))
    assert three["ci95_low"] < three["iqm"] < three["ci95_high"]


def test_the_table_and_the_plot_need_no_tensorflow(sweep, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "drivetrain", "compare", sweep]
    command += ["--plot", tmp_path / "curves.png"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "tensorflow" not in process.stderr
    rows = [line.split()[:2] for line in process.stdout.splitlines()[1:4]]
    assert rows == [["rate", "runs"], ["2", "1"], ["10", "3"]]
    with Image.open(tmp_path / "curves.png") as image:
        colours = {colour[:3] for _, colour in image.getcolors(2**20)}
    assert {(31, 119, 180), (255, 127, 14), (255, 229, 207)} <= colours  # Two lines, and a band.


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("result.json", None, "has not finished"),
        ("result.json", "{", "result.json is damaged"),
        ("result.json", '{"env_steps": 1, "seed": 0, "eval_mean_return": null}', "finite"),
        ("metrics.jsonl", "?\n", "line 1, is damaged"),
        ("metrics.jsonl", None, "metrics.jsonl"),
        ("checkpoints/*", None, "no checkpoint"),
        ("checkpoints/*", "?", "is damaged"),
    ],
)
def test_a_bad_run_is_named_and_left_out(name, content, cause, tmp_path, capsys):
    for path in shutil.copytree(RUN, tmp_path / "bad").glob(name):
        path.unlink()
        if content is not None:
            path.write_text(content)
    (tmp_path / "loop").symlink_to(tmp_path)
    assert run("compare", tmp_path, RUN, "--json") == 0
    printed = capsys.readouterr()
    assert f"Leaving out {tmp_path / 'bad'}: " in printed.err
    (group,), (left_out,) = json.loads(printed.out).values()
    assert len(group["runs"]) == 1
    assert cause in left_out["cause"]


def test_a_copy_of_a_run_is_pointed_out(tmp_path, capsys):
    assert run("compare", RUN, shutil.copytree(RUN, tmp_path / "copy")) == 0
    assert "copy: it has the settings, the seed and the results of" in capsys.readouterr().err


def test_mistakes_are_refused(config, sweep, tmp_path, capsys):
    for arguments, cause in [
        (["compare"], "got none"),
        (["compare", tmp_path], "no finished run in"),
        (["compare", RUN, tmp_path / "absent"], "no folder"),
        (["compare", RUN, "--plot", tmp_path / "a.txt"], ".png, .svg or .pdf"),
        (["compare", RUN, "--plot", tmp_path / "absent/a.png"], "no folder"),
        (["train", config, "--seeds=0,0"], "each number once"),
        (["train", config, "--seeds=0,-1"], "such as 0,1,2"),
        (["train", config, "--seeds="], "such as 0,1,2"),
        (["train", config, "--seeds=0,1", "--seed=0"], "not both"),
        (["train", config, "--seeds=0,1", "--root_dir", sweep / "c"], "holds a single run"),
        (["train", config, "--seeds=0", "--root_dir", sweep / "a/b"], "Wanderer.rate"),
        (["train", config, "--steps=1.5"], "--steps=1.5: write a whole number"),
        (["train", config, "--steps=inf"], "--steps=inf: write a whole number"),
        (["evaluate", RUN, "--episodes=0e3"], "--episodes=0e3"),
        (["export", RUN, "--checkpoint=worst"], "latest, best, or"),
        (["collect", "CartPole-v1", "--checkpoint=best"], "need a run's folder"),
    ]:
        assert run(*arguments) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line


def test_seeds_continue_where_they_stopped(config, sweep, tmp_path, capsys, monkeypatch):
    flags = ["train", config, "--gin_param=Wanderer.rate = 10", "--root_dir", tmp_path]
    monkeypatch.setattr(Wanderer, "updates_before_signal", 6)
    assert run(*flags, "--seeds=1,2") == 128 + signal.SIGTERM
    assert capsys.readouterr().err.endswith(f"--root_dir {tmp_path}\n")
    assert [path.parent.name for path in tmp_path.glob("*/result.json")] == ["seed_1"]
    finished = (tmp_path / "seed_1/result.json").read_bytes()

    assert run(*flags, "--seeds=1,2") == 0
    printed = capsys.readouterr().out
    assert "Continuing from step" in printed
    assert (tmp_path / "seed_1/result.json").read_bytes() == finished
    assert read_log(tmp_path / "seed_1") == read_log(sweep / "a/b/seed_1")
    assert read_log(tmp_path / "seed_2") == read_log(sweep / "c")
    assert "drivetrain.train.seed = 2\n" in (tmp_path / "seed_2/operative_config.gin").read_text()
    assert run("compare", tmp_path) == 0
    assert printed.endswith(capsys.readouterr().out.partition("\n")[2])


@pytest.mark.parametrize(
    ("scores", "mean", "ends"),
    [
        ([3], 3, [np.nan] * 2),
        ([1, 3], 2, [1, 3]),
        ([5] * 6, 5, [5, 5]),
        ([0] + [5] * 19, 5, [5, 5]),
    ],
)
def test_few_runs_ties_and_an_outlier(scores, mean, ends):
    scores = np.array(scores, float)
    assert statistics.interquartile_mean(scores) == mean
    np.testing.assert_equal(statistics.interval(scores, statistics.interquartile_mean), ends)


def test_the_interval_repeats_and_mostly_holds_the_truth():
    assert statistics.interquartile_mean(np.array([-90, 1, 2, 3, 4, 5, 6, 700])) == 3.5
    samples = np.random.default_rng(0).normal(5, 2, (20, 100))
    low, high = statistics.interval(samples, statistics.interquartile_mean)
    assert 0.88 <= np.mean((low < 5) & (high > 5)) < 1
    alone = statistics.interval(samples[:, 0], statistics.interquartile_mean)
    assert alone == pytest.approx([low[0], high[0]])


def test_curves_are_interpolated_and_a_run_that_stopped_keeps_its_last_value():
    logs = [[(5, None), (10, 1), (30, 3)], [(20, 10), (40, 20), (60, 40)], [(10, None)]]
    runs = [
        groups.FinishedRun(Path(), {}, None, 0, 0, 0, [{"env_steps": x, "y": y} for x, y in log])
        for log in logs
    ]
    steps, values = plot.aligned(runs, "y")
    assert steps.tolist() == [20, 30, 40, 60]
    assert values.tolist() == [[2, 3, 3, 3], [10, 15, 20, 40]]


def test_a_wide_table_is_turned_on_its_side():
    runs = [groups.FinishedRun(Path("runs", name), {}, None, 0, 1000, 2.5, [{}]) for name in "ab"]
    names = [f"agent.setting_{number}" for number in range(12)]
    table = report.as_table([groups.Group([x], dict.fromkeys(names, x.path.name)) for x in runs])
    lines = [line.split() for line in table.splitlines()]
    assert (lines[0], lines[-1]) == (["setting_0", "a", "b"], ["folder", "runs/a", "runs/b"])


def test_names_are_as_short_as_tells_them_apart():
    settings = {
        "drivetrain.train.env": "'CartPole-v1'",
        "drivetrain.train.agent": "@drivetrain.DQNAgent",
        "drivetrain.DQNAgent.gamma": "0.9",
        "drivetrain.PPOAgent.gamma": None,
        "eval/drivetrain.load.max_episode_steps": "5",
        "drivetrain.PPOAgent.lam": None,
        "RATE/gin.macro.value": "0.1",
    }
    assert report.short_settings([groups.Group([], settings)])[0] == {
        "env": "CartPole-v1",
        "agent": "DQNAgent",
        "DQNAgent.gamma": "0.9",
        "PPOAgent.gamma": None,
        "eval/max_episode_steps": "5",
        "PPOAgent.lam": None,
        "%RATE": "0.1",
    }
