import pytest

from drivetrain.environments.tf_py_environment import TFPyEnvironment
from drivetrain.eval import metric_utils
from drivetrain.metrics import py_metrics, tf_metrics
from tests.drivers.tf_driver_test import TFCountingPolicy
from tests.fakes import batch_lasting, lasting, zero_policy

FAIR = {"AverageEpisodeLength": 5.5, "NumberOfEpisodes": 4, "EnvironmentSteps": 22}


def test_short_episodes_are_not_favoured_and_metrics_start_afresh():
    kinds = py_metrics.AverageEpisodeLengthMetric, py_metrics.NumberOfEpisodes
    metrics = [kind() for kind in (*kinds, py_metrics.EnvironmentSteps)]
    for _ in range(2):
        assert metric_utils.compute(metrics, batch_lasting(1, 10), zero_policy(), 4) == FAIR


@pytest.mark.parametrize("use_function", [False, True])
def test_nor_are_they_in_a_graph(use_function):
    length = tf_metrics.AverageEpisodeLengthMetric(batch_size=2)
    metrics = [length, tf_metrics.NumberOfEpisodes(), tf_metrics.EnvironmentSteps()]
    env, policy = TFPyEnvironment(batch_lasting(1, 10)), TFCountingPolicy()
    assert metric_utils.eager_compute(metrics, env, policy, 4, use_function=use_function) == FAIR
    assert metric_utils.MetricsGroup(metrics).results() == FAIR


def test_the_callback_gets_the_results_and_the_step():
    seen, metrics = [], [py_metrics.EnvironmentSteps()]
    metric_utils.compute_summaries(
        metrics, lasting(3), zero_policy(), 2, 7, log=True, callback=lambda *x: seen.append(x)
    )
    assert seen == [({"EnvironmentSteps": 6}, 7)]


def test_no_episodes_is_refused():
    with pytest.raises(ValueError, match="num_episodes must be"):
        metric_utils.compute([], lasting(3), zero_policy(), 0)
