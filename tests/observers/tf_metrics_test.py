import numpy as np
import pytest

from drivetrain.metrics import tf_metrics
from drivetrain.observers.tf_metrics import TFAverageEpisodeLengthMetric, TFAverageReturnMetric
from drivetrain.specs import SpecError
from drivetrain.trajectories import Trajectory
from tests.fakes import F, L, M


def step(step_type, next_type, reward):
    return Trajectory(np.int32([step_type]), (), (), (), np.int32([next_type]), reward, ())


def test_they_derive_from_the_metrics_at_tf_agents_path():
    assert issubclass(TFAverageReturnMetric, tf_metrics.AverageReturnMetric)
    assert issubclass(TFAverageEpisodeLengthMetric, tf_metrics.AverageEpisodeLengthMetric)


def test_returns_are_kept_in_float64_and_given_in_float32():
    metric = TFAverageReturnMetric()
    assert np.isnan(metric.result())
    metric(step(F, M, np.float32([2**24])))
    metric(step(M, L, np.float32([1])))  # Float32 would lose this.
    metric(step(F, L, np.float32([-(2**24)])))
    np.testing.assert_array_equal(metric.result(), np.float32(0.5), strict=True)


def test_a_vector_reward_is_refused():
    with pytest.raises(SpecError, match="one number"):
        TFAverageReturnMetric()(step(F, L, np.float32([[1, 2]])))
