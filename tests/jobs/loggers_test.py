"""Users' loggers. The real trackers run in `tracked/`, under the guard."""

import math
import shutil

import gin
import numpy as np
import pytest

from drivetrain import load_run, train
from drivetrain.jobs._logging import feed
from drivetrain.jobs.errors import JobError
from drivetrain.jobs.loggers import _mlflow_name, _read, _write
from tests import guard
from tests.jobs.scripted import Digest, Paid

JOB = {"env": Paid, "agent": Digest, "num_envs": 2, "unroll_length": 5, "log_interval": 10}
JOB |= {"eval_episodes": 1, "eval_max_episode_steps": 3, "schedule_steps": 999}


@gin.configurable
class Kept:
    def __init__(self, fails_at=(), token=None):
        self.lines, self.events, self.fails_at = [], [], set(fails_at)

    def start(self, settings):
        self.settings = settings
        self.events.append("start")

    def write(self, line):
        if line["env_steps"] in self.fails_at:
            self.fails_at.remove(line["env_steps"])
            raise ConnectionError("no route to http://me:hunter2@host")
        self.lines.append(line)

    def close(self):
        self.events.append("close")


class Resuming(Kept):
    def start(self, settings):
        return np.int64(self.lines[-1]["env_steps"] if self.lines else 0)


def steps_of(logger):
    return [line["env_steps"] for line in logger.lines]


def test_a_logger_gets_the_settings_and_every_line(tmp_path):
    train(tmp_path, steps=50, seed=3, loggers=[logger := Kept()], **JOB)
    assert logger.events == ["start", "close"]
    assert (logger.settings["train.seed"], logger.settings["root_dir"]) == (3, str(tmp_path))
    assert math.isnan(logger.lines[0]["mean_return"])
    known = [{x: None if math.isnan(y) else y for x, y in line.items()} for line in logger.lines]
    assert known == load_run(tmp_path).metrics


def test_a_logger_that_says_what_it_holds_gets_the_rest(tmp_path):
    train(tmp_path, steps=20, **JOB)
    train(tmp_path, steps=40, loggers=[plain := Kept(), resuming := Resuming()], **JOB)
    assert (steps_of(plain), steps_of(resuming)) == ([30, 40], [10, 20, 30, 40])
    del resuming.lines[-1]
    train(tmp_path, steps=40, loggers=[resuming], **JOB)
    assert steps_of(resuming) == [10, 20, 30, 40]


@pytest.mark.parametrize("pause", [0, 1000])
def test_a_logger_that_fails_is_caught_up_and_costs_no_training(tmp_path, monkeypatch, pause):
    monkeypatch.setattr(feed, "_RETRY_SECONDS", pause)
    with pytest.warns(
        UserWarning, match="Kept failed, .*: ConnectionError: no route to http://host"
    ) as warned:
        train(tmp_path, steps=50, loggers=[logger := Kept(fails_at=[20])], **JOB)
    assert len(warned) == 1
    assert steps_of(logger) == [10, 20, 30, 40, 50]
    assert logger.events == ["start", "close"] * 2


def test_a_run_stores_no_setting_of_a_logger(tmp_path):
    gin.parse_config("drivetrain.train.loggers = [@Kept()]\nKept.token = 'hunter2'")
    train(tmp_path, steps=20, **JOB)
    assert not [x for x in tmp_path.rglob("*.*") if b"hunter2" in x.read_bytes()]
    gin.clear_config()
    assert train(tmp_path, steps=30, **JOB)["exact"]


@pytest.mark.parametrize(("loggers", "cause"), [(Kept(), "in a list"), ([print], "lacks start")])
def test_what_is_no_list_of_loggers_is_refused(tmp_path, loggers, cause):
    with pytest.raises(JobError, match=cause):
        train(tmp_path / "run", loggers=loggers, **JOB)
    assert not (tmp_path / "run").exists()


def test_a_run_that_moves_keeps_its_tracked_run_and_a_copy_does_not(tmp_path):
    (first := tmp_path / "first").mkdir()
    _write(first, "mlflow", {"ids": ["a"]})
    assert _read(shutil.copytree(first, tmp_path / "copy"), "mlflow") == {}
    assert _read(moved := first.rename(tmp_path / "moved"), "mlflow")["ids"] == ["a"]
    assert _read(shutil.copytree(moved, tmp_path / "later"), "mlflow") == {}


def test_names_become_ones_that_mlflow_takes():
    names = "info_a/b", "info_cost ($)", "info_a//../b/", "agent.gamma"
    assert [*map(_mlflow_name, names)] == [
        "info_a/b",
        "info_cost ___",
        "info_a/____b_",
        "agent.gamma",
    ]


def test_the_real_trackers_and_the_tutorial():
    guard.run_checks(guard.guarded_python("mlflow", "wandb", "tf2onnx"), "tests/jobs/tracked")
