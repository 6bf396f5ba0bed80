import numpy as np
import tensorflow as tf

from drivetrain.agents.normalization import RewardScaler, RunningNormalization
from drivetrain.trajectories.trajectory import Trajectory


def test_statistics_equal_those_of_all_unmasked_rows():
    rng = np.random.default_rng(0)
    features, mask = rng.normal(3, 2, (40, 2)).astype("f"), rng.random(40) < 0.7
    mask[:10] = False
    layer = RunningNormalization()
    layer.build((2,))
    for rows in np.split(np.arange(40), 4):
        layer.update(tf.constant(features[rows]), tf.constant(mask[rows], tf.float32))
    kept = features[mask]
    np.testing.assert_allclose(layer(kept), (kept - kept.mean(0)) / kept.std(0), atol=1e-5)


def test_rewards_are_scaled_by_returns_that_restart_with_each_episode():
    step_type, reward = tf.constant([[1, 2, 0, 1]]), tf.constant([[1.0, 0.0, 2.0, 4.0]])
    trajectory = Trajectory(step_type, (), (), (), (), reward, ())
    mask, so_far = tf.constant([[1.0, 0.0, 1.0, 1.0]]), tf.constant([6.0])
    so_far = (scaler := RewardScaler(gamma=0.5)).update(trajectory, mask, so_far)
    np.testing.assert_allclose(
        scaler(reward), reward / np.std([1 + 6 / 2, 2, 4 + 2 / 2]), rtol=1e-5
    )
    assert so_far.numpy().tolist() == [5]
