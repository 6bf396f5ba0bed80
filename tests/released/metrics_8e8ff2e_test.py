"""What the TensorFlow metrics of release 8e8ff2e saved, after three steps, still restores.

One row's episodes pay 1 + 2 and 5; the other's pays 10 + 20 + 30 + 40. `LAST_STEP` is the fourth.
"""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from drivetrain.metrics import tf_metrics
from drivetrain.observers.tf_metrics import TFAverageEpisodeLengthMetric, TFAverageReturnMetric
from drivetrain.specs import ArraySpec, SpecError
from drivetrain.trajectories import Trajectory
from tests.fakes import F, L, M

CHECKPOINT = Path(__file__).parent / "metrics_8e8ff2e" / "metrics"
LAST_STEP = Trajectory(
    np.int32([F, M]), (), np.int32([0, 1]), (), np.int32([L, L]), np.float32([5, 40]), np.ones(2)
)


def checkpointed_metrics():
    return {
        "average": tf_metrics.AverageReturnMetric(batch_size=2),
        "length": tf_metrics.AverageEpisodeLengthMetric(batch_size=2),
        "greatest": tf_metrics.MaxReturnMetric(batch_size=2),
        "least": tf_metrics.MinReturnMetric(batch_size=2),
        "multi": tf_metrics.AverageReturnMultiMetric(ArraySpec((), np.float32), batch_size=2),
        "steps": tf_metrics.EnvironmentSteps(),
        "episodes": tf_metrics.NumberOfEpisodes(),
        "actions": tf_metrics.ChosenActionHistogram(),
    }


def test_a_checkpoint_of_the_metrics_at_tf_agents_path_restores():
    metrics = checkpointed_metrics()
    tf.train.Checkpoint(**metrics).read(str(CHECKPOINT)).assert_consumed()
    for metric in metrics.values():
        metric(LAST_STEP)
    assert {name: metric.result().numpy().tolist() for name, metric in metrics.items()} == {
        "average": 36,
        "length": pytest.approx(7 / 3),
        "greatest": 100,
        "least": 3,
        "multi": 36,
        "steps": 7,
        "episodes": 3,
        "actions": [0, 1] * 4,
    }


@pytest.mark.parametrize(
    ("kind", "totals", "slots", "expected"),
    [
        (TFAverageReturnMetric, [0, 60], [3, 0, 0, 0], 36),
        (TFAverageEpisodeLengthMetric, [0, 3], [2, 0, 0, 0], 7 / 3),
    ],
)
def test_the_state_in_a_jobs_checkpoint_restores(kind, totals, slots, expected):
    metric = kind(buffer_size=3, batch_size=2)
    state = [np.float64(totals), np.float64(slots), np.array(1, np.int64)]
    metric.set_state(state)
    with pytest.raises(SpecError, match="state"):
        metric.set_state([np.ones(2), np.ones(9), state[2]])
    for saved, value in zip(metric.get_state(), state, strict=True):
        np.testing.assert_array_equal(saved, value, strict=True)
    metric(LAST_STEP)
    np.testing.assert_array_equal(metric.result(), np.float32(expected), strict=True)
