"""Each expected value is worked out by hand from the formula."""

import math

import numpy as np
import pytest
import tensorflow as tf

from drivetrain.agents import losses
from drivetrain.policies.distributions import FORBIDDEN


def floats(*values):
    return tf.constant(values, tf.float32)


def gradient(function, at):
    with tf.GradientTape() as tape:
        tape.watch(at)
        value = function(at)
    return tape.gradient(value, at, unconnected_gradients="zero").numpy()


LOG_RATIO = tf.math.log(floats(2, 2, 0.25, 0.25, 9))
ADVANTAGE, MASK = floats(1, -1, 1, -1, np.nan), floats(1, 1, 1, 1, 0)


def test_the_surrogate_is_clipped_only_where_that_makes_it_worse():
    def loss(log_ratio):
        return losses.clipped_surrogate_loss(log_ratio, ADVANTAGE, 0.5, MASK)

    assert float(loss(LOG_RATIO)) == pytest.approx(-(1.5 - 2 + 0.25 - 0.5) / 4)
    assert gradient(loss, LOG_RATIO)[:4] == pytest.approx([0, 2 / 4, -0.25 / 4, 0])


def test_ppo_weighs_its_three_terms():
    unused = dict.fromkeys(losses.PPOBatch._fields)
    batch = losses.PPOBatch(**unused)._replace(
        log_ratio=tf.math.log(floats(2, 1, 9)),
        advantage=floats(1, -3, 9),
        value=floats(1, 2, 9),
        value_target=floats(2, 5, 0),
        entropy=floats(1, 3, 9),
        mask=floats(1, 1, 0),
        clip_range=0.5,
        value_coefficient=0.1,
        entropy_coefficient=0.25,
    )
    loss, metrics = losses.ppo_loss(batch)
    assert {name: float(x) for name, x in metrics.items()} == pytest.approx(
        {
            "policy_loss": -(1.5 - 3) / 2,
            "value_loss": (1 + 9) / 2,
            "entropy": 2,
            "approx_kl": (2 - 1 - math.log(2)) / 2,
            "clip_fraction": 1 / 2,
        }
    )
    assert float(loss) == pytest.approx(0.75 + 0.1 * 5 - 0.25 * 2)


def test_a_target_bootstraps_by_its_discount_and_has_no_gradient():
    def target(next_value):
        return losses.td_target(floats(1, 1), floats(0.5, 0), next_value)

    assert target(floats(6, 6)).numpy().tolist() == [4, 1]
    assert gradient(target, floats(6, 6)).tolist() == [0, 0]


def test_double_q_learning_values_the_action_that_the_other_network_chooses():
    reward, discount = floats(1, 1), floats(0.5, 0.5)
    next_q, choosing_q = floats([2, 8], [FORBIDDEN] * 2), floats([1, 0], [FORBIDDEN] * 2)
    assert losses.q_learning_target(reward, discount, next_q, choosing_q).numpy().tolist() == [2, 1]
    assert losses.q_learning_target(reward, discount, next_q, next_q).numpy().tolist() == [5, 1]


def test_advantage_learning_lowers_the_target_by_a_share_of_the_gap_to_the_best_allowed_action():
    q = floats([2, 8], [2, 8], [2, FORBIDDEN], [2, FORBIDDEN])
    action = tf.constant([0, 1, 0, 1])

    def target(q):
        return losses.advantage_learning_target(floats(5, 5, 5, 5), q, action, 0.5)

    assert target(q).numpy().tolist() == [5 - 0.5 * (8 - 2), 5, 5, 5]
    assert not gradient(target, q).any()


def test_the_huber_loss_is_square_near_zero_and_linear_beyond():
    def loss(error):
        return losses.huber_loss(error, floats(1, 3), delta=2)

    assert float(loss(floats(1, -5))) == (1 / 2 + 3 * 2 * (5 - 1)) / 2
    assert gradient(loss, floats(1, -5)).tolist() == [1 / 2, 3 * -2 / 2]


def test_the_soft_value_takes_the_lower_critic_and_rewards_surprise():
    value = losses.soft_value(floats([1, 5], [3, 4]), floats(-2, 2), tf.constant(0.5))
    assert value.numpy().tolist() == [1 + 1, 4 - 1]


def test_the_temperature_falls_while_entropy_is_above_its_target():
    assert gradient(lambda x: losses.temperature_loss(x, floats(3), -1), floats(1)) == 4
    assert gradient(lambda x: losses.temperature_loss(floats(1), x, -1), floats(3)) == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda row, column: losses.td_target(row, row, column),
        lambda row, column: losses.huber_loss(column, row, 1),
        lambda row, column: losses.clipped_surrogate_loss(row, column, 0.2, row),
        lambda row, column: losses.soft_value(tf.stack([row, row]), column, 1),
        lambda row, column: losses.value_of(tf.ones((3, 2)), tf.cast(column, tf.int32)),
    ],
)
def test_shapes_that_would_broadcast_are_refused(call):
    with pytest.raises(ValueError, match=r"\(3, 1\)"):
        call(tf.ones(3), tf.ones((3, 1)))


def test_the_expectile_loss_weighs_each_side_and_at_one_half_is_half_the_square():
    error, weight = tf.constant([2.0, -1.0]), tf.ones(2)
    assert losses.expectile_loss(error, weight, 0.75) == (0.75 * 4 + 0.25 * 1) / 2
    assert losses.expectile_loss(error, weight, 0.5) == losses.huber_loss(error, weight, np.inf)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_advantage_weights_ignore_the_units_and_stop_at_100(unit):
    advantage = tf.constant([1.0, -1.0]) * unit
    np.testing.assert_allclose(losses.advantage_weight(advantage, 2), np.exp([2, -2]), rtol=1e-5)
    assert float(losses.advantage_weight(advantage, 1e6)[0]) == pytest.approx(100)
