import keras
import numpy as np
import pytest
import tensorflow as tf

from drivetrain.policies.action_masks import MaskFromKey
from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.policies.random_tf_policy import RandomTFPolicy
from drivetrain.policies.tf_keras_policy import TFKerasPolicy
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts
from tests.fakes import assert_same

ROWS = 20_000
SPEC = ts.time_step_spec(ArraySpec((1,), np.float32))
STEP = ts.restart(np.zeros((ROWS, 1), np.float32), ROWS)
CHOICE = BoundedArraySpec((), np.int32, -1, 1)


def constant_model(outputs):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(len(outputs))])
    model.layers[0].bias.assign(outputs)
    return model


def shares(choices):
    return np.bincount(np.asarray(choices) + 1, minlength=3) / ROWS


def test_samples_follow_the_model():
    model = constant_model([*np.log([0.2, 0.3, 0.5]), 3, np.log(2)])
    policy = TFKerasPolicy(SPEC, (CHOICE, ArraySpec((), np.float32)), model, seed=0)
    choice, amount = policy.action(STEP).action
    np.testing.assert_allclose(shares(choice), [0.2, 0.3, 0.5], atol=0.015)
    np.testing.assert_allclose([np.mean(amount), np.std(amount)], [3, 2], atol=0.05)


def test_a_twin_stays_greedy_and_follows_the_weights():
    model = constant_model([0.0, 1.0, 0.0])
    twin = TFKerasPolicy.like(KerasPolicy(SPEC, CHOICE, model, greedy=True))
    act = tf.function(twin.action, autograph=False)
    assert shares(act(STEP).action).tolist() == [0, 1, 0]
    model.layers[0].bias.assign([0.0, 1.0, 2.0])
    assert shares(act(STEP).action).tolist() == [0, 0, 1]


def test_random_actions_are_uniform_and_their_stream_can_be_saved():
    spec = {"choice": CHOICE, "amount": BoundedArraySpec((2,), np.float32, [0, -4], [1, 4])}
    policy = RandomTFPolicy(SPEC, spec, seed=0)
    saved = policy.get_state()
    action = nest.copy(policy.action(STEP).action)
    np.testing.assert_allclose(shares(action["choice"]), 1 / 3, atol=0.015)
    quantiles = np.quantile(action["amount"], [0, 0.25, 1], axis=0)
    np.testing.assert_allclose(quantiles, [[0, -4], [0.25, -2], [1, 4]], atol=0.1)
    assert np.any(policy.action(STEP).action["choice"] != action["choice"])
    policy.set_state(saved)
    assert_same(policy.action(STEP).action, action)


def test_random_actions_obey_the_mask():
    spec = ts.time_step_spec({"action_mask": ArraySpec((3,), bool)})
    policy = RandomTFPolicy(
        spec, CHOICE, seed=0, observation_and_action_constraint_splitter=MaskFromKey()
    )
    mask = np.tile([True, False, True], (ROWS, 1))
    action = policy.action(ts.restart({"action_mask": mask}, ROWS)).action
    assert shares(action) == pytest.approx([0.5, 0, 0.5], rel=0.03)
    mask[7] = False
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)allowed action in row.*7"):
        policy.action(ts.restart({"action_mask": mask}, ROWS))
