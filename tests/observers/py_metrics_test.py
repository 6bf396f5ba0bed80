import numpy as np
import pytest

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.observers import py_metrics
from drivetrain.trajectories import trajectory
from tests import fakes


@pytest.fixture(params=[1, 2], ids=["single", "batch"])
def rows(request):
    return request.param


def episodes(rows, *rewards):
    envs = [fakes.Episodes(*rewards) for _ in range(rows)]
    return envs[0] if rows == 1 else BatchedPyEnvironment(envs)


def all_metrics():
    return [
        py_metrics.AverageReturnMetric(),
        py_metrics.AverageEpisodeLengthMetric(),
        py_metrics.EnvironmentSteps(),
        py_metrics.NumberOfEpisodes(),
    ]


def results(metrics):
    return [metric.result() for metric in metrics]


def go_on(env, metrics, length):
    PyDriver(env, fakes.zero_policy(), metrics).unroll(env.current_time_step(), (), length)


def test_totals_start_afresh_in_each_episode(rows):
    metrics = all_metrics()
    fakes.unroll(episodes(rows, [5, 1]), fakes.zero_policy(), 6, metrics)
    expected = [np.float32(6), np.float32(2), np.int64(4 * rows), np.int64(2 * rows)]
    fakes.assert_same(results(metrics), expected)


@pytest.mark.parametrize("between", ["nothing", "reset", "checkpoint"])
def test_an_episode_counts_in_full_across_runs(rows, between):
    env, metrics = episodes(rows, [1, 2, 4]), all_metrics()[:2]
    fakes.unroll(env, fakes.zero_policy(), 2, metrics)
    for index, metric in enumerate(metrics):
        if between == "reset":
            metric.reset()
        elif between == "checkpoint":
            metrics[index] = type(metric)()
            metrics[index].set_state(metric.get_state())
    go_on(env, metrics, 1)
    assert results(metrics) == [7, 3]


def test_a_saved_state_keeps_finished_episodes_and_counts(rows):
    env, metrics, restored = episodes(rows, [2], [1, 2, 3]), all_metrics(), all_metrics()
    fakes.unroll(env, fakes.zero_policy(), 3, metrics)
    for new, old in zip(restored, metrics, strict=True):
        new.set_state(old.get_state())
    go_on(env, metrics + restored, 2)
    assert results(restored) == results(metrics) == [4, 2, 4 * rows, 2 * rows]


def test_an_abandoned_episode_does_not_leak_into_the_next(rows):
    env, metrics = episodes(rows, [1, 2]), all_metrics()[:2]
    for length in 1, 2:
        fakes.unroll(env, fakes.zero_policy(), length, metrics)
    assert results(metrics) == [3, 2]


def test_an_average_over_no_episodes_is_nan(rows):
    env, metrics = episodes(rows, [1, 1]), all_metrics()
    fakes.unroll(env, fakes.zero_policy(), 1, metrics)
    np.testing.assert_array_equal(results(metrics), [np.nan, np.nan, rows, 0])
    go_on(env, metrics, 1)
    for metric in metrics:
        metric.reset()
    np.testing.assert_array_equal(results(metrics), [np.nan, np.nan, 0, 0])


def test_only_the_latest_episodes_are_averaged():
    metric = py_metrics.AverageReturnMetric(buffer_size=2)
    fakes.unroll(fakes.Episodes([100], [1], [3]), fakes.zero_policy(), 6, [metric])
    assert metric.result() == 2


@pytest.mark.parametrize("outer", [(), (2,)])
def test_a_return_has_the_form_of_the_reward(outer):
    metric, ones = py_metrics.AverageReturnMetric(), np.ones(outer)
    reward = {"cost": ones, "goals": ones[..., None] * [1, -2]}
    for build in trajectory.first, trajectory.last:
        metric(build((), (), (), reward, ones))
    fakes.assert_same(metric.result(), {"cost": np.float32(2), "goals": np.float32([2, -4])})


def test_the_batch_size_may_not_change_in_mid_episode():
    metric = py_metrics.AverageReturnMetric()
    metric(trajectory.first((), (), (), np.ones(2), np.ones(2)))
    with pytest.raises(ValueError, match="batch size changed from 2 to 3"):
        metric(trajectory.mid((), (), (), np.ones(3), np.ones(3)))


@pytest.mark.parametrize("name", py_metrics.__all__)
def test_a_metric_names_the_module_that_stored_runs_hold(name):
    assert getattr(py_metrics, name).__module__ == "drivetrain.observers.py_metrics"
