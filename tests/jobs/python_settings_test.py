"""What a job is given from Python is stored as passed, and compared."""

import enum
from datetime import date
from functools import partial

import keras
import numpy as np
import pandas as pd
import pytest

from drivetrain import StopAtReturn
from drivetrain.jobs._comparison import groups
from drivetrain.jobs._gin import run_settings
from drivetrain.jobs._gin.python_settings import name_of
from drivetrain.jobs._loop.config import Role
from drivetrain.jobs.errors import JobError
from tests.jobs.runs_test import action_of, load_run, scripted
from tests.jobs.scripted import Paid


@pytest.mark.parametrize(
    "built",
    [
        lambda n: pd.DataFrame({"name": ["a", "b"], "size": [1, n]}),
        lambda n: np.full(2000, n),
        lambda n: date(2020, 1, n),
        lambda n: keras.Sequential([keras.layers.Dense(n)]),
    ],
)
def test_data_that_cannot_be_written_down_is_compared_by_its_checksum(tmp_path, built):
    result = scripted(tmp_path, (4,), env=partial(ignoring, built(2)))
    assert scripted(tmp_path, (4,), env=partial(ignoring, built(2))) == result
    with pytest.raises(JobError, match="_uses_ was 'checksum "):
        scripted(tmp_path, (4,), env=partial(ignoring, built(3)))


def ignoring(data):
    return Paid()


def test_a_script_that_multiprocessing_started_is_still_a_script():
    assert name_of(type("Mine", (), {"__module__": "__mp_main__"})) == "__main__:Mine"


def test_a_scoped_setting_is_compared_with_the_plain_one_that_was_in_force():
    name, nothing = "drivetrain.Mlp.hidden_sizes", {"used": {}, "waiting": {}, "passed": {}}
    nothing["owners"] = {}
    old, new = nothing | {"used": {name: "[4]"}}, nothing | {"passed": {f"actor/{name}": "[8]"}}
    assert run_settings.differences(old, new) == {f"actor/{name}": ("[4]", "[8]", Role.FIXED)}


class Level(enum.Enum):
    HARD = "hard"


def with_data(data):
    env = Paid()
    env.data = data
    return env


@pytest.mark.parametrize("data", [Level.HARD, np.array(["SF", "FG"])])
def test_an_argument_comes_back_when_the_run_is_loaded(tmp_path, data):
    scripted(tmp_path, (4,), env=partial(with_data, data))
    with load_run(tmp_path).make_env() as env:
        assert np.array_equal(env.gym.unwrapped.data, data)


def test_a_long_list_leaves_a_run_that_opens(tmp_path):
    env = partial(with_data, [0.123456789] * 30_000)
    scripted(tmp_path, (4,), env=env)
    assert action_of(load_run(tmp_path, env=env)) == 4
    with pytest.raises(JobError, match="other settings"):
        scripted(tmp_path, (4,), env=partial(with_data, [*env.args[0][1:], 0.5]))


def test_what_only_watches_does_not_split_a_group(tmp_path):
    def sizes():
        return sorted(len(x.runs) for x in groups.grouped(groups.read_runs([tmp_path])[0]))

    for seed in 0, 1:
        watch = partial(lambda name, seen: None, f"seed {seed}")
        scripted(tmp_path / str(seed), (1, 4), seed=seed, callbacks=[watch], observers=[watch])
    assert sizes() == [2]
    scripted(tmp_path / "stopped", (1, 4), seed=2, callbacks=[StopAtReturn(0)])
    assert sizes()[0] == 1
