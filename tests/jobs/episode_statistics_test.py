import numpy as np
from hypothesis import given, strategies as st

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.jobs._loop.episode_statistics import EpisodeStatistics
from drivetrain.observers import py_metrics
from tests import fakes

episodes = st.lists(st.lists(st.integers(-3, 3), min_size=1, max_size=6), min_size=1, max_size=3)


@given(st.lists(episodes, min_size=1, max_size=3), st.lists(st.integers(1, 20), max_size=4))
def test_metrics_equal_those_of_the_step_metrics(rows, lengths):
    env = BatchedPyEnvironment([fakes.Episodes(*row) for row in rows])
    metrics = [py_metrics.EnvironmentSteps(), py_metrics.NumberOfEpisodes()]
    metrics.append(py_metrics.AverageReturnMetric(buffer_size=20))
    metrics.append(py_metrics.AverageEpisodeLengthMetric(buffer_size=20))
    driver, position = PyDriver(env, fakes.zero_policy(), metrics), (env.reset(), ())
    statistics = EpisodeStatistics(len(rows))
    for length in lengths:
        unroll, *position = driver.unroll(*position, length)
        statistics.add(unroll.trajectory)
    expected = [metric.result() for metric in metrics]
    np.testing.assert_allclose(list(statistics.metrics().values()), expected, rtol=1e-6)
