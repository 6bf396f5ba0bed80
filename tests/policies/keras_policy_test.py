import keras
import numpy as np
import pytest
import tensorflow as tf

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium
from drivetrain.policies.action_masks import MaskFromKey
from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.specs import nest
from drivetrain.specs.array_spec import (
    ArraySpec,
    BoundedArraySpec,
    add_outer_dims_nest,
    check_arrays_nest,
)
from drivetrain.specs.conform import SpecError
from drivetrain.trajectories import time_step as ts
from tests import fakes

VECTOR = ts.time_step_spec(ArraySpec((3,), np.float32))
THREE_WAYS = BoundedArraySpec((), np.int64, 0, 2)
both_backends = pytest.mark.parametrize("backend", ["litert", "function"])


def constant(outputs):
    """A model that returns `outputs` whatever it sees."""
    bias = keras.initializers.Constant(outputs)
    layer = keras.layers.Dense(len(outputs), kernel_initializer="zeros", bias_initializer=bias)
    return keras.Sequential([layer])


def batch(rows):
    return ts.restart(np.random.default_rng(0).normal(size=(rows, 3)).astype("f"), rows)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


@both_backends
def test_discrete_samples_follow_the_logits(backend):
    spec = BoundedArraySpec((), np.int32, -1, 1)
    policy = KerasPolicy(VECTOR, spec, constant([0.0, 1.0, 2.0]), seed=0, backend=backend)
    step = policy.action(batch(8000))
    expected = softmax([0.0, 1.0, 2.0])
    np.testing.assert_allclose(np.bincount(step.action + 1) / 8000, expected, atol=0.02)
    log_probability = np.log(expected)[step.action + 1]
    np.testing.assert_allclose(step.info["log_probability"], log_probability, atol=1e-5)


@both_backends
def test_multi_discrete_elements_of_unequal_size(backend):
    spec = BoundedArraySpec((2,), np.int64, [0, 5], [1, 7])
    logits = [0.0, 1.0, 2.0, 0.0, 1.0]
    step = KerasPolicy(VECTOR, spec, constant(logits), seed=0, backend=backend).action(batch(8000))
    left, right = step.action[:, 0], step.action[:, 1] - 5
    np.testing.assert_allclose(np.bincount(left) / 8000, softmax(logits[:2]), atol=0.02)
    np.testing.assert_allclose(np.bincount(right) / 8000, softmax(logits[2:]), atol=0.02)
    joint = softmax(logits[:2])[left] * softmax(logits[2:])[right]
    np.testing.assert_allclose(step.info["log_probability"], np.log(joint), atol=1e-5)


@both_backends
def test_continuous_density_matches_the_samples(backend):
    spec = BoundedArraySpec((1,), np.float32, 1, 5)
    policy = KerasPolicy(VECTOR, spec, constant([0.3, -0.5]), seed=0, backend=backend)
    step = policy.action(batch(8000))
    order = np.argsort(step.action[:, 0])
    actions, density = step.action[order, 0], np.exp(step.info["log_probability"][order])
    assert np.trapezoid(density, actions) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(density[:2000], actions[:2000]) == pytest.approx(0.25, abs=0.02)
    free = np.arctanh((actions - 3) / 2)
    assert (free.mean(), free.std()) == pytest.approx((0.3, np.exp(-0.5)), abs=0.02)


@both_backends
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_saturated_actions_stay_in_bounds(backend, dtype):
    spec = BoundedArraySpec((2,), dtype, [100.1, -0.7], [100.3, 0.1])
    for mean in (-50.0, 50.0):
        model = constant([mean, mean, 0.0, 0.0])
        step = KerasPolicy(VECTOR, spec, model, seed=0, backend=backend).action(batch(2))
        assert spec.check_array(step.action[0])
        assert np.isfinite(step.info["log_probability"]).all()


def test_greedy_takes_the_largest_logit_and_the_squashed_mean():
    spec = {"gear": THREE_WAYS, "push": BoundedArraySpec((), np.float32, -2, 2)}
    policy = KerasPolicy(VECTOR, spec, constant([0.0, 3.0, 1.0, 0.5, 1.0]), greedy=True)
    action = policy.action(ts.restart(np.zeros(3, "f"))).action
    assert action == {"gear": 1, "push": pytest.approx(2 * np.tanh(0.5), abs=1e-5)}
    assert check_arrays_nest(action, spec)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.bool_])
def test_actions_have_the_dtype_of_their_spec(dtype):
    spec = BoundedArraySpec((2,), dtype, 0, 1)
    step = KerasPolicy(VECTOR, spec, constant([0.0] * 4), seed=0, backend="litert").action(batch(5))
    assert check_arrays_nest(step.action, add_outer_dims_nest(spec, (5,)))


def test_backends_agree_on_dict_observations():
    spec = {"image": ArraySpec((2, 2), np.uint8), "speed": ArraySpec((3,), np.float64)}
    inputs = {"image": keras.Input((2, 2), name="image"), "speed": keras.Input((3,), name="speed")}
    joined = keras.ops.concatenate([keras.layers.Flatten()(inputs["image"]), inputs["speed"]], 1)
    model = keras.Model(inputs, keras.layers.Dense(3)(joined / 100))
    rng = np.random.default_rng(0)
    seen = {"speed": rng.normal(size=(50, 3)), "image": rng.integers(256, size=(50, 2, 2))}
    lite, function = (
        KerasPolicy(ts.time_step_spec(spec), THREE_WAYS, model, seed=3, backend=backend).action(
            ts.restart(seen, 50)
        )
        for backend in ("litert", "function")
    )
    assert len(set(lite.action)) > 1
    nest.map_structure(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), lite, function)


@both_backends
def test_masked_actions_are_never_taken(backend):
    spec = {"seen": VECTOR.observation, "action_mask": ArraySpec((3,), np.int8)}
    policy = KerasPolicy(
        ts.time_step_spec(spec),
        THREE_WAYS,
        keras.Sequential([keras.Input((3,)), constant([0.0, 50.0, 0.0])]),
        seed=0,
        observation_and_action_constraint_splitter=MaskFromKey(),
        backend=backend,
    )
    mask = np.tile(np.int8([1, 0, 1]), (500, 1))
    time_step = ts.restart({"seen": np.zeros((500, 3), "f"), "action_mask": mask}, 500)
    step = policy.action(time_step)
    assert set(step.action) == {0, 2}
    np.testing.assert_allclose(step.info["log_probability"], np.log(0.5), atol=1e-6)

    mask[7] = 0
    with pytest.raises(SpecError, match="action mask in row 7"):
        policy.action(time_step)
    time_step.step_type[7] = ts.StepType.LAST
    assert np.isfinite(policy.action(time_step).info["log_probability"]).all()


def test_state_continues_the_random_stream():
    original, restored = (
        KerasPolicy(VECTOR, THREE_WAYS, constant([0.0] * 3), seed=seed) for seed in (0, 1)
    )
    original.action(batch(40))
    restored.set_state(original.get_state())
    for _ in range(50):
        assert (original.action(batch(40)).action == restored.action(batch(40)).action).all()


def test_backend_is_chosen_by_size():
    large = keras.Sequential([keras.layers.Dense(size) for size in (512, 512, 3)])
    assert KerasPolicy(VECTOR, THREE_WAYS, large).backend == "function"
    assert KerasPolicy(VECTOR, THREE_WAYS, constant([0.0] * 3)).backend == "litert"


def test_a_model_that_does_not_convert_falls_back():
    model = keras.Sequential([keras.layers.Dense(3), keras.layers.Lambda(tf.math.digamma)])
    policy = KerasPolicy(VECTOR, THREE_WAYS, model, greedy=True)
    expected = np.argmax(model(batch(4).observation), axis=1)
    assert policy.action(batch(4)).action.tolist() == expected.tolist()
    assert policy.backend == "function"
    with pytest.raises(ValueError, match="does not run on LiteRT"):
        KerasPolicy(VECTOR, THREE_WAYS, model, backend="litert").action(batch(4))


def test_a_splitter_may_branch_on_a_tensor():
    def splitter(observation):
        if observation[0, 0] > 0:
            return observation, tf.ones_like(observation) * [1, 0, 0]
        return observation, tf.ones_like(observation) * [0, 0, 1]

    policy = KerasPolicy(
        VECTOR, THREE_WAYS, constant([0.0] * 3), observation_and_action_constraint_splitter=splitter
    )
    assert [policy.action(ts.restart(np.full(3, x, "f"))).action for x in (1, -1)] == [0, 2]


def test_bad_models_and_observations_are_refused():
    with pytest.raises(ValueError, match=r"returns 2 numbers.*needs 3: one logit for each value"):
        KerasPolicy(VECTOR, THREE_WAYS, constant([0.0, 0.0]))
    with pytest.raises(FloatingPointError, match="bias is not finite"):
        KerasPolicy(VECTOR, THREE_WAYS, constant([0.0, np.nan, 0.0]))
    with pytest.raises(SpecError, match=r"observation: expected shape \(3,\), got shape \(4,\)"):
        KerasPolicy(VECTOR, THREE_WAYS, constant([0.0] * 3)).action(ts.restart(np.zeros(4, "f")))


def cell_model(cell_class, count):
    observation, states = keras.Input((4,)), [keras.Input((8,)) for _ in range(count)]
    hidden, next_states = cell_class(8)(observation, states)
    return keras.Model([observation, *states], [keras.layers.Dense(2)(hidden), *next_states])


def layer_model():
    observation, state = keras.Input((4,)), keras.Input((8,))
    gru = keras.layers.GRU(8, return_state=True)
    hidden, next_state = gru(observation[:, None], initial_state=state)
    return keras.Model([observation, state], [keras.layers.Dense(2)(hidden), next_state])


@pytest.mark.parametrize("batch_size", [None, 3])
@pytest.mark.parametrize(
    "build",
    [
        lambda: cell_model(keras.layers.GRUCell, 1),
        lambda: cell_model(keras.layers.LSTMCell, 2),
        layer_model,
    ],
    ids=["gru_cell", "lstm_cell", "gru_layer"],
)
def test_recurrent_state_follows_keras_and_restarts_with_each_episode(build, batch_size):
    env = suite_gymnasium.load("CartPole-v1", batch_size=batch_size, seed=0, max_episode_steps=3)
    model = build()
    policy = KerasPolicy(env.time_step_spec(), env.action_spec(), model, seed=0)
    unroll, _, _ = PyDriver(env, policy, []).unroll(env.reset(), (), 6)
    assert policy.backend == "litert"
    recorded = np.array(nest.flatten(unroll.policy_state))
    assert not recorded[:, :, [0, 4]].any()
    for time in (0, 1, 2, 4):
        _, *expected = model([unroll.trajectory.observation[:, time], *recorded[:, :, time]])
        np.testing.assert_allclose(recorded[:, :, time + 1], expected, atol=1e-5)


@both_backends
def test_the_log_probability_holds_where_tanh_saturates(backend):
    spec, model = BoundedArraySpec((), np.float32, -1, 1), constant([12.0, -2.0])
    step = KerasPolicy(VECTOR, spec, model, greedy=True, backend=backend).action(batch(1))
    assert (step.action, step.info["unsquashed_action"]) == pytest.approx((1, 12))
    expected = 2 - np.log(2 * np.pi) / 2 + 2 * np.log(np.cosh(12))
    assert step.info["log_probability"] == pytest.approx(expected, abs=1e-4)


@both_backends
def test_it_follows_its_model_with_no_refresh_but_holds_still_within_a_run(backend):
    env = suite_gymnasium.load("CartPole-v1", seed=0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
    policy = KerasPolicy(
        env.time_step_spec(), env.action_spec(), model, greedy=True, backend=backend
    )

    def prefer(action):
        model.set_weights([np.zeros((4, 2)), np.eye(2)[action]])

    for action in 0, 1, 0:
        prefer(action)
        assert policy.action(env.reset()).action == action

    # This policy does not pass a driver's `refresh` on.
    outer = fakes.FunctionPolicy(policy.action)
    for action in 1, 0:
        prefer(action)
        unroll = fakes.unroll(env, outer, 3, [lambda _, other=1 - action: prefer(other)])
        assert unroll.trajectory.action.tolist() == [[action] * 3]
        assert policy.action(env.reset()).action == 1 - action
