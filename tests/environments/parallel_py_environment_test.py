import copy
import functools
import os
import sys
import threading

import gin
import numpy as np
import pytest

from drivetrain.environments import suite_gymnasium
from drivetrain.environments._workers.process import workers_preempting
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment, WorkerError
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs.array_spec import ArraySpec, sample_spec_nest
from drivetrain.specs.conform import SpecError
from tests.environments.worker_fakes import Faulty, Wanderer
from tests.fakes import F, M, Playback, assert_same, unroll

ROWS = 5


@pytest.fixture(scope="module", params=[1, 2, 3])
def parallel(request):
    with ParallelPyEnvironment([Wanderer] * ROWS, num_workers=request.param) as env:
        assert env.num_workers == request.param
        yield env


def in_process():
    return BatchedPyEnvironment([Wanderer() for _ in range(ROWS)])


def play(env, steps=40):
    """All that a fixed mix of calls returns, compared only at the end so that aliasing shows."""
    rng, seen = np.random.default_rng(0), []
    for call in rng.integers(5, size=steps):
        action, rows = sample_spec_nest(env.action_spec(), rng, [ROWS]), rng.random(ROWS) < 0.5
        if call == 0:
            seen.append(env.reset_rows(rows))
        else:
            seen.append(env.step_rows(action, rows) if call == 1 else env.step(action))
        seen += [env.current_time_step(), env.get_info(), env.render(), env.render("ansi")]
    return seen


def started(env):
    env.seed(7)
    env.reset()
    return env


def test_every_call_gives_what_it_gives_in_process(parallel):
    assert parallel.time_step_spec() == in_process().time_step_spec()
    assert_same(play(started(parallel)), play(started(in_process())))


def test_a_driver_collects_the_same_trajectories(parallel):
    def collect(env):
        env.seed(3)
        return unroll(env, RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0), 30)

    expected = collect(in_process())
    assert expected.trajectory.is_boundary().any(axis=1).all()
    assert_same(collect(parallel), expected)


def test_states_pass_to_and_from_a_batch_in_process(parallel):
    local = in_process()
    play(started(parallel), 7)
    local.set_state(parallel.get_state())
    snapshot, current = local.snapshot(), parallel.current_time_step()
    expected = play(parallel)
    assert_same(play(local), expected)
    parallel.set_state(snapshot["state"])
    assert_same(parallel.current_time_step(), current)
    assert_same(play(parallel), expected)


def test_bad_arguments_change_nothing(parallel):
    started(parallel)
    push = [[0, 0]] * ROWS
    with pytest.raises(SpecError, match=r"action\['jump'\] in row 4"):
        parallel.step({"push": push, "jump": [0, 0, 0, 0, 2]})
    with pytest.raises(ValueError, match="bool mask of shape"):
        parallel.reset_rows([0, 1])
    with pytest.raises(ValueError, match="state has 1 rows"):
        parallel.set_state([{}])
    with pytest.raises(TypeError, match="use snapshot"):
        copy.deepcopy(parallel)
    assert_same(play(parallel, 5), play(started(in_process()), 5))


def test_seeds_from_constructors_match_a_loaded_batch():
    rows = [functools.partial(suite_gymnasium.load, "CartPole-v1", seed=4 + i) for i in range(3)]
    local = suite_gymnasium.load("CartPole-v1", batch_size=3, seed=4)
    with ParallelPyEnvironment(rows, num_workers=2) as env:
        for _ in range(30):
            assert_same(env.step([1, 0, 1]), local.step([1, 0, 1]))


def test_life_cycle_of_a_batch_configured_by_gin(tmp_path):
    gin.parse_config("drivetrain.ParallelPyEnvironment.num_workers = 1")
    env = ParallelPyEnvironment([lambda: Faulty(folder=tmp_path)] * 2)
    assert env.num_workers == 1
    with pytest.raises(ValueError, match=r"call reset\(\) first"):
        env.reset_rows(np.array([True, False]))
    assert env.step([0, 0]).step_type.tolist() == [F, F]
    with pytest.raises(NotImplementedError, match="does not define render"):
        env.render()
    assert env.step([0, 0]).step_type.tolist() == [M, M]
    assert "lock" in env.get_info()["lock"][0]
    env.close()
    env.close()
    assert (tmp_path / "closed").exists()
    for call in (env.reset, env.get_info, lambda: env.step([0, 0])):
        with pytest.raises(ValueError, match=r"closed by close\(\)"):
            call()


@pytest.mark.parametrize(
    ("constructors", "options", "error", "message"),
    [
        ([], {}, ValueError, "at least one"),
        (Faulty, {}, TypeError, "one function for each row"),
        ([Faulty, Faulty()], {}, TypeError, "Row 1 has a Faulty, not a function"),
        ([Faulty], {"num_workers": 0}, ValueError, "num_workers"),
        ([Faulty], {"num_workers": 1.5}, ValueError, "num_workers"),
        ([Faulty], {"max_restarts": -1}, ValueError, "max_restarts"),
        ([Faulty], {"step_timeout": 0}, ValueError, "step_timeout"),
        ([Faulty], {"step_timeout": np.nan}, ValueError, "step_timeout"),
        ([functools.partial(Faulty, threading.Lock())], {}, TypeError, "row 0 cannot be sent"),
        ([Faulty, Wanderer], {"num_workers": 9}, ValueError, "Row 1 has the action_spec"),
        ([Faulty, in_process], {}, WorkerError, "row 1 is already batched"),
        ([lambda: 1 / 0], {"max_restarts": 3}, WorkerError, "raised ZeroDivisionError"),
        ([lambda: ParallelPyEnvironment([Faulty])], {}, WorkerError, "cannot start workers"),
        (
            [lambda: Playback(observation_spec={"text": ArraySpec((), object)})],
            {},
            TypeError,
            r"observation\['text'\] has the dtype object",
        ),
    ],
)
def test_refusals(constructors, options, error, message):
    with pytest.raises(error, match=message):
        ParallelPyEnvironment(constructors, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lets a process choose its cores.")
def test_workers_share_the_cores_out():
    cores = os.sched_getaffinity(0)
    with ParallelPyEnvironment([Faulty] * 2, num_workers=2) as env:
        env.reset()
        one, other = (os.sched_getaffinity(int(pid)) for pid in env.get_info()["pid"])
    assert one | other == cores
    assert not one & other or len(cores) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has SCHED_BATCH.")
def test_workers_can_be_told_to_wake_at_once():
    with ParallelPyEnvironment([Faulty] * 2, num_workers=2) as env:
        env.reset()
        pids = [int(pid) for pid in env.get_info()["pid"]]
        assert {*map(os.sched_getscheduler, pids)} == {os.SCHED_BATCH}
        with workers_preempting():
            assert {*map(os.sched_getscheduler, pids)} == {os.SCHED_OTHER}
        assert {*map(os.sched_getscheduler, pids)} == {os.SCHED_BATCH}
