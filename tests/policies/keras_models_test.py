"""Models that users write, beyond plain stacks of dense layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from drivetrain import load
from drivetrain.policies.action_masks import MaskFromKey
from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts

VECTOR = ts.time_step_spec(ArraySpec((3,), np.float32))
THREE_WAYS = BoundedArraySpec((), np.int64, 0, 2)
both_backends = pytest.mark.parametrize("backend", ["litert", "function"])


@both_backends
def test_refresh_follows_an_adapted_normalization_layer(backend):
    model = keras.Sequential([keras.layers.Normalization()])
    policy = KerasPolicy(VECTOR, THREE_WAYS, model, greedy=True, backend=backend)
    time_step = ts.restart(np.float32([1, 0, 0]))
    assert policy.action(time_step).action == 0
    model.layers[0].adapt(np.float32([[-1, -1, -6], [1, 1, -4]]))
    policy.refresh()
    assert policy.action(time_step).action == 2


@both_backends
def test_a_logit_of_minus_infinity_rules_an_action_out(backend):
    model = keras.Sequential([keras.layers.Lambda(lambda x: tf.where(x > 0, 0.0, -np.inf))])
    policy = KerasPolicy(VECTOR, THREE_WAYS, model, seed=0, backend=backend)
    step = policy.action(ts.restart(np.tile(np.float32([1, 0, 1]), (50, 1)), 50))
    assert set(step.action) == {0, 2}
    np.testing.assert_allclose(step.info["log_probability"], np.log(0.5), atol=1e-6)


def test_named_outputs_are_not_silently_sorted():
    seen = keras.Input((3,))
    model = keras.Model(seen, {name: keras.layers.Dense(1)(seen) for name in ("mean", "log_std")})
    with pytest.raises(ValueError, match="order is ambiguous"):
        KerasPolicy(VECTOR, BoundedArraySpec((1,), np.float32, -1, 1), model)


def test_a_sequential_model_needs_no_input_layer_beside_a_mask():
    spec = {"seen": VECTOR.observation, "action_mask": ArraySpec((3,), np.int8)}
    policy = KerasPolicy(
        ts.time_step_spec(spec),
        THREE_WAYS,
        keras.Sequential([keras.layers.Dense(3, kernel_initializer="identity")]),
        greedy=True,
        observation_and_action_constraint_splitter=MaskFromKey(),
    )
    time_step = ts.restart({"seen": np.float32([0, 2, 1]), "action_mask": np.int8([1, 0, 1])})
    assert policy.action(time_step).action == 2


class Noisy(keras.layers.Layer):
    def __init__(self, own_generator):
        super().__init__()
        self.generator = keras.random.SeedGenerator(0) if own_generator else None

    def call(self, inputs):
        return keras.random.normal(keras.ops.shape(inputs[:, :2]), seed=self.generator)


@pytest.mark.parametrize("own_generator", [True, False])
def test_a_random_layer_draws_anew_for_each_action(own_generator):
    env = load("CartPole-v1")
    model = keras.Sequential([keras.Input((4,)), Noisy(own_generator)])
    specs, time_step = (env.time_step_spec(), env.action_spec()), env.reset()
    policy = KerasPolicy(*specs, model, greedy=True)
    assert {int(policy.action(time_step).action) for _ in range(40)} == {0, 1}
    with pytest.raises(ValueError, match="which LiteRT would freeze"):
        KerasPolicy(*specs, model, backend="litert")


def test_a_visible_gpu_leaves_a_small_model_on_litert(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: ["GPU:0"])
    env, model = load("CartPole-v1"), keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
    policy = KerasPolicy(env.time_step_spec(), env.action_spec(), model)
    policy.action(env.reset())
    assert policy.backend == "litert"
