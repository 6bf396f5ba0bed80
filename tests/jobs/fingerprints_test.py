"""Settings that hide in code and in objects: a change is noticed, and a repeat is not refused."""

import dataclasses
import enum
import logging
from argparse import Namespace
from datetime import date
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from drivetrain import StopAtReturn, load_run
from drivetrain.jobs._comparison import groups
from drivetrain.jobs._gin import run_settings
from drivetrain.jobs._gin.fingerprints import fingerprint
from drivetrain.jobs._gin.python_settings import name_of
from drivetrain.jobs.errors import JobError
from tests.jobs.runs_test import action_of, scripted
from tests.jobs.scripted import Paid


@dataclasses.dataclass
class Holder:
    held: object


class Table:
    """Shows its data as a pandas table does."""

    def __init__(self, *cells):
        self._cells, self.iloc = list(cells), slice

    def __array__(self, dtype=None, copy=None):
        return np.array(self._cells, object)


class Experiment:
    def __init__(self, scale, started=0.0):
        self.scale, self.started, self.built = scale, started, 0

    def make(self):
        self.built += 1
        return Paid(self.scale + 0 * self.built)


def reading(value):
    return lambda: Paid(value)


def copying(value):
    return lambda: Paid(value.copy())


def class_reading(value):
    class Local(Paid):
        built = 0

        def __init__(self):
            Local.built += 1
            super().__init__(value + 0 * Local.built)

    return Local


def class_holding(value):
    class Local(Paid):
        size = value

    return Local


@pytest.mark.parametrize(
    "built",
    [
        lambda n: copying(np.full(3, n)),
        lambda n: copying({"size": n}),
        lambda n: (lambda config: lambda: Paid(config.get("size")))({"size": n}),
        lambda n: (lambda table: lambda: Paid(table.iloc[:1]))(Table("a", n)),
        lambda n: (lambda experiment: lambda: experiment.make())(Experiment(n)),
        lambda n: reading(Holder(Holder({"sizes": [n]}))),
        lambda n: Namespace(sizes=[n]),
        lambda n: Table("a", n),
        lambda n: Fraction(1, n),
        lambda n: Table("a", date(2020, 1, n)),
        class_reading,
        class_holding,
    ],
)
def test_a_number_is_found_wherever_it_lies(built):
    assert fingerprint(built(2)) == fingerprint(built(2)) != fingerprint(built(3))


def test_operators_and_built_in_functions_count():
    rewards = [lambda r: r, lambda r: -r, lambda r: r * 2, lambda r: r / 2, lambda r: r > 2]
    rewards += [lambda r: min(r, 2), lambda r: max(r, 2), lambda r: r.min(), lambda r: r.max()]
    assert len(set(map(fingerprint, rewards))) == len(rewards)


def test_what_changes_by_use_or_is_not_read_does_not_count():
    made, log = [], logging.getLogger(__name__)

    def make():
        log.info("Building")
        made.append(Paid())

    for target in make, Experiment(2).make, class_reading(2):
        before = fingerprint(target)
        target()
        assert fingerprint(target) == before
    assert fingerprint(Experiment(2, started=1.5).make) == fingerprint(Experiment(2).make)


def test_a_script_that_multiprocessing_started_is_still_a_script():
    assert name_of(type("Mine", (), {"__module__": "__mp_main__"})) == "__main__:Mine"


def test_a_scoped_setting_is_compared_with_the_plain_one_that_was_in_force():
    name, nothing = "drivetrain.Mlp.hidden_sizes", {"used": {}, "waiting": {}, "passed": {}}
    old, new = nothing | {"used": {name: "[4]"}}, nothing | {"passed": {f"actor/{name}": "[8]"}}
    assert run_settings.differences(old, new) == {f"actor/{name}": ("[4]", "[8]")}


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
