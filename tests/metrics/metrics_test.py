import numpy as np
import pytest
import tensorflow as tf

from drivetrain.metrics import py_metrics, tf_metrics
from drivetrain.specs import ArraySpec
from drivetrain.trajectories import Trajectory
from tests.fakes import F, L, M


def step(types, next_types, reward):
    return Trajectory(np.int32(types), (), np.int32(types), (), np.int32(next_types), reward, ())


# One row's episodes pay 1 + 2 and 5; the other's pays 10 + 20 + 30 + 40.
STEPS = [
    step([F, F], [M, M], np.float32([1, 10])),
    step([M, M], [L, M], np.float32([2, 20])),
    step([L, M], [F, M], np.float32([0, 30])),
    step([F, M], [L, L], np.float32([5, 40])),
]


class LastReward(py_metrics.StreamingMetric):
    def _reset(self, batch_size):
        self.rows = batch_size

    def _batched_call(self, trajectory):
        self.add_to_buffer(trajectory.reward[trajectory.is_last()])


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (py_metrics.AverageReturnMetric, 36),
        (py_metrics.AverageEpisodeLengthMetric, 7 / 3),
        (py_metrics.EnvironmentSteps, 7),
        (py_metrics.NumberOfEpisodes, 3),
        (LastReward, 47 / 3),
        (lambda: tf_metrics.AverageReturnMetric(batch_size=2), 36),
        (lambda: tf_metrics.AverageReturnMetric(batch_size=2, buffer_size=2), 52.5),
        (lambda: tf_metrics.MaxReturnMetric(batch_size=2), 100),
        (lambda: tf_metrics.MinReturnMetric(batch_size=2), 3),
        (lambda: tf_metrics.AverageEpisodeLengthMetric(batch_size=2), 7 / 3),
        (tf_metrics.EnvironmentSteps, 7),
        (tf_metrics.NumberOfEpisodes, 3),
        (tf_metrics.ChosenActionHistogram, [F, F, M, M, L, M, F, M]),
    ],
)
def test_results_survive_a_checkpoint_in_mid_episode(make, expected, tmp_path):
    before, after = make(), make()
    for trajectory in STEPS[:2]:
        before(trajectory)
    path = tf.train.Checkpoint(metric=before).save(tmp_path / "metric")
    tf.train.Checkpoint(metric=after).restore(path).assert_consumed()
    for trajectory in STEPS[2:]:
        after(trajectory)
    np.testing.assert_allclose(after.result(), expected, rtol=1e-6)


def test_reset_keeps_the_episodes_in_progress():
    metric = tf_metrics.AverageReturnMetric(batch_size=2)
    for trajectory in STEPS[:3]:
        metric(trajectory)
    metric.reset()
    assert np.isnan(metric.result())
    metric(STEPS[3])
    assert metric.result() == 52.5


def test_a_streaming_metric_gets_a_single_step_as_one_row():
    metric = LastReward("last reward", buffer_size=2)
    assert np.isnan(metric.result())
    for reward in 1.0, 2.0, 4.0:
        metric(step(F, L, reward))
    assert (metric.name, metric.rows, metric.result(), metric.data.last) == ("last reward", 1, 3, 4)


def test_nested_returns_and_the_tags_of_summaries(tmp_path):
    spec = {"a": ArraySpec((), np.float32, "food"), "b": ArraySpec((), np.float32, "water")}
    returns = tf_metrics.AverageReturnMultiMetric(spec, "Return", batch_size=2)
    steps = py_metrics.EnvironmentSteps()
    for trajectory in STEPS:
        steps(trajectory)
        returns(trajectory._replace(reward={"a": trajectory.reward, "b": -trajectory.reward}))
    writer = tf.summary.create_file_writer(str(tmp_path))
    with writer.as_default():
        for metric in returns, steps:
            metric.tf_summaries(train_step=2, step_metrics=[steps])
    writer.close()
    events = tf.compat.v1.train.summary_iterator(str(next(tmp_path.iterdir())))
    assert {
        x.tag: (e.step, tf.make_ndarray(x.tensor)) for e in events for x in e.summary.value
    } == {
        "Metrics/Return/food": (2, 36),
        "Metrics/Return/water": (2, -36),
        "Metrics_vs_EnvironmentSteps/Return/food": (7, 36),
        "Metrics_vs_EnvironmentSteps/Return/water": (7, -36),
        "Metrics/EnvironmentSteps": (2, 7),
    }


def test_a_wrong_batch_size_or_a_nested_reward_is_named():
    with pytest.raises(ValueError, match="batch_size=1"):
        tf_metrics.AverageReturnMetric()(STEPS[0])
    with pytest.raises(TypeError, match="AverageReturnMultiMetric"):
        tf_metrics.MaxReturnMetric()(step([F], [L], {"a": np.float32([1])}))
