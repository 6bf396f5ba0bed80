"""Encoders, users' layers, optimisers and schedules, in all three agents."""

import functools
import operator

import keras
import numpy as np
import pytest

from drivetrain import (
    ArraySpec,
    BoundedArraySpec,
    Cnn,
    DQNAgent,
    LinearSchedule,
    MaskFromKey,
    Mlp,
    PPOAgent,
    PyDriver,
    Recurrent,
    SACAgent,
    evaluate,
)
from drivetrain.agents._parts.fused_adam import FusedAdam
from drivetrain.agents._parts.gradient_step import uses_xla
from drivetrain.agents._parts.own_copy import OwnCopy
from drivetrain.agents.dqn import _dueling
from drivetrain.agents.networks import encoding_for
from drivetrain.specs import nest
from tests.agents.pixels import lamps, learn, small_cnn
from tests.fakes import assert_same, unroll, variables_of

TORSO = Mlp((8,), "relu")
OFF_POLICY = {"batch_size": 32, "gradient_steps": 8, "learning_starts": 32, "replay_capacity": 999}
AGENTS = {
    "ppo": functools.partial(PPOAgent, actor_torso=TORSO, critic_torso=TORSO, epochs=4),
    "dqn": functools.partial(DQNAgent, torso=TORSO, target_update_period=8, **OFF_POLICY),
    "sac": functools.partial(
        SACAgent, actor_torso=TORSO, critic_torso=TORSO, initial_temperature=0.05, **OFF_POLICY
    ),
}
each_agent = pytest.mark.parametrize("kind", AGENTS)


def build(kind, masked=False, **settings):
    env = lamps(continuous=kind == "sac", masked=masked)
    if masked:
        settings["observation_and_action_constraint_splitter"] = MaskFromKey()
    settings = {"seed": 0, "learning_rate": 1e-2, "encoder": small_cnn()} | settings
    return env, AGENTS[kind](env.time_step_spec(), env.action_spec(), **settings)


def score(env, agent):
    return evaluate(env, agent.policy, 32).returns.mean()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ppo", {"share_encoder": False, "normalize_observations": True, "optimizer": "rmsprop"}),
        (
            "ppo",
            {"actor_torso": Recurrent("lstm", 8, ()), "masked": True, "normalize_images": True},
        ),
        ("dqn", {"masked": True, "optimizer": keras.optimizers.AdamW}),
        ("dqn", {"dueling": True, "normalize_images": True}),
        ("sac", {"learning_rate": LinearSchedule(1e-2, 5e-3)}),
    ],
)
def test_it_learns_from_pixels(kind, settings):
    env, agent = build(kind, **settings)
    learn(env, agent, 12)
    assert score(env, agent) == 1


def test_a_dueling_dqn_moves_the_values_of_actions_that_it_did_not_take():
    def values_after_an_update(**settings):
        env, agent = build("dqn", optimizer="sgd", encoder=lambda x: x["vector"] * 0, **settings)
        steps = unroll(env, agent.collect_policy, 32)
        same = {"action": steps.trajectory.action * 0, "reward": steps.trajectory.reward * 0 + 1}
        agent.train(steps._replace(trajectory=steps.trajectory.replace(**same)), 0.0)
        return np.asarray(agent._q(env.reset().observation))[0]

    taken, *others = values_after_an_update()
    assert taken > 0 == max(np.abs(others))
    taken, *others = values_after_an_update(dueling=True)
    assert taken > max(others) >= min(others) > 0


def test_the_mean_of_a_dueling_dqns_action_values_is_the_states_value():
    outputs = keras.ops.array([[10.0, 1, 2, 6]])
    np.testing.assert_array_equal(_dueling(outputs), [[8, 9, 13]])


def test_dqn_keeps_the_statistics_of_pixels_only_if_asked():
    assert "images_0" not in build("dqn")[1].get_state().get("normalizers", {})
    env, agent = build("dqn", normalize_images=True)
    steps = unroll(env, agent.collect_policy, 4)
    agent.train(steps, 0.0)
    _, mean, _ = agent.get_state()["normalizers"]["images_0"]
    images = steps.trajectory.observation["image"][~steps.trajectory.is_boundary()]
    np.testing.assert_allclose(mean, images.mean(axis=0).ravel() / 255, atol=1e-6)


PICTURE = np.random.default_rng(0).integers(0, 2, (2, 9, 10, 3))  # [K, H, W, C]


@pytest.mark.parametrize(
    ("array", "dtype", "top"),
    [
        (PICTURE, np.uint8, 255),
        (PICTURE, np.uint8, 1),
        (PICTURE, np.float64, 255),
        (PICTURE.transpose(0, 3, 1, 2), np.float32, 1),
        (PICTURE.transpose(0, 3, 1, 2).reshape(6, 9, 10), np.uint8, 255),
        (PICTURE.transpose(1, 2, 0, 3).reshape(9, 10, 6), bool, 1),
    ],
)
def test_every_layout_and_dtype_of_an_image_gives_the_same_features(array, dtype, top):
    def features(image, spec):
        cnn = Cnn((4,), (3,), (2,), (8,), channel_axis=0 if spec.shape == (6, 9, 10) else None)
        return encoding_for(spec, cnn, 0)([np.asarray(image[None], spec.dtype)])

    plain = PICTURE.transpose(1, 2, 0, 3).reshape(9, 10, 6)
    expected = features(plain, ArraySpec(plain.shape, np.float32))
    spec = BoundedArraySpec(array.shape, dtype, 0, top)
    assert np.std(expected) > 0
    np.testing.assert_allclose(features(array * top, spec), expected, atol=1e-5)


def scheduled_sgd(learning_rate):
    return keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(learning_rate, 9))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": Cnn}, r"a layer or Cnn\(\)"),
        ({"encoder": Cnn()}, r"needs an image with sides of 36, got \[\(8, 8, 1\)"),
        ({"encoder": lambda seen: Cnn()(seen["vector"])}, "Cnn needs an image"),
        ({"encoder": lambda seen: seen}, "one tensor of features, got dict"),
        ({"optimizer": "adamm"}, "must name one of Keras's"),
        ({"optimizer": keras.optimizers.SGD()}, "class or function that makes"),
        ({"optimizer": scheduled_sgd}, "Give learning_rate the schedule"),
        ({"learning_rate": lambda progress: -1}, "learning_rate must be at least 0"),
        ({"clip_range": keras.optimizers.schedules.CosineDecay(1, 9)}, "function of the progress"),
        ({"jit_compile": "yes"}, "jit_compile must be"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build("ppo", **settings)


class Layered(keras.Model):
    """It has no `get_config`, ignores the vector, and has a layer of each kind."""

    def __init__(self, strength):
        super().__init__()
        self.unused = keras.layers.Dense(2, kernel_regularizer=keras.regularizers.L2(strength))
        self.norm, self.dropout = keras.layers.BatchNormalization(), keras.layers.Dropout(0.1)

    def call(self, seen):
        columns = keras.ops.mean(seen["image"], axis=(1, 3)) / 255
        return self.dropout(self.norm(columns)) + 0 * keras.ops.sum(self.unused(columns))


@each_agent
def test_layers_take_effect_in_the_update_and_continue_exactly(kind):
    model, settings = Layered(1.0), {"share_encoder": False} if kind == "ppo" else {}
    env, agent = build(kind, encoder=model, **settings)
    kernel, seed = model.unused.kernel.numpy(), model.dropout.variables[0].numpy()
    learn(env, agent, 3)
    assert np.abs(model.unused.kernel.numpy()).sum() < 0.9 * np.abs(kernel).sum()
    assert (model.norm.moving_mean.numpy().min() > 0) == (kind != "ppo")  # Only its critic's moves.
    assert model.dropout.variables[0].numpy()[1] >= seed[1] + 12

    _, other = build(kind, encoder=Layered(1.0), seed=1, **settings)
    other.set_state(agent.get_state())
    again = [learn(lamps(continuous=kind == "sac"), each, 1) for each in (agent, other)]
    assert again[0] == again[1]
    assert_same(other.get_state(), agent.get_state())


def test_a_copy_has_its_own_weights_statistics_and_penalty():
    original, seen = Layered(1.0), {"image": np.full((2, 8, 8, 1), 255, np.float32)}
    expected = original(seen)
    copy = OwnCopy(original)
    np.testing.assert_array_equal(copy(seen), expected)
    copy(seen, training=True)
    assert not original.norm.moving_mean.numpy().any()
    assert not np.array_equal(copy(seen), expected)
    assert float(sum(copy.losses)) == pytest.approx(float(sum(original.losses)))


def test_an_unshared_encoder_doubles_its_weights_only():
    shared, apart = (build("ppo", share_encoder=flag)[1] for flag in (True, False))
    counts = [len(variables_of(agent)) for agent in (shared, apart)]
    assert counts[1] - counts[0] == 4 * 3  # Two layers' kernels and biases, with Adam's moments.


@pytest.fixture(params=["mixed_float16", "mixed_bfloat16"])
def mixed_precision(request):
    keras.config.set_dtype_policy(request.param)
    yield
    keras.config.set_dtype_policy("float32")


@each_agent
@pytest.mark.usefixtures("mixed_precision")
def test_mixed_precision_trains(kind):
    env, agent = build(kind)
    learn(env, agent, 12)
    assert score(env, agent) == 1


def test_schedules_follow_the_progress():
    env, agent = build(
        "ppo", learning_rate=lambda progress: 1e-2 * (progress < 0.5), normalize_observations=False
    )
    learn(env, agent, 1)
    unroll, *_ = PyDriver(env, agent.policy, []).unroll(env.reset(), (), 16)
    for progress, moves in (0.6, False), (0.4, True):
        before = agent.policy.actor.model.get_weights()
        agent.train(unroll, progress)
        assert all(map(np.array_equal, before, agent.policy.actor.model.get_weights())) != moves


def test_ppos_loss_uses_the_scheduled_entropy_weight_and_clip_range():
    env, agent = build(
        "ppo", entropy_coefficient=LinearSchedule(2, 0, 0.5), clip_range=LinearSchedule(9, 0, 0.5)
    )
    for metrics, weight in zip(learn(env, agent, 2), (2, 0), strict=True):
        rest = metrics["policy_loss"] + 0.5 * metrics["value_loss"]
        assert metrics["loss"] == pytest.approx(rest - weight * metrics["entropy"], abs=1e-5)
        assert (metrics["clip_fraction"] > 0) == (weight == 0)


@pytest.mark.parametrize(("target", "steps"), [(1e-6, 2), (1e9, 8)])
def test_target_kl_ends_an_update_early(target, steps):
    env, agent = build("ppo", target_kl=target)
    assert learn(env, agent, 1)[0]["gradient_steps"] == steps


def test_xla_is_left_out_for_convolutions_unless_asked_for():
    dense, kernel = np.zeros((3, 3)), np.zeros((3, 3, 1, 1))
    assert [uses_xla(x, [dense]) for x in (True, False, "always")] == [True, False, True]
    assert [uses_xla(x, [dense, kernel]) for x in (True, False, "always")] == [False, False, True]


@pytest.mark.parametrize("kind", ["ppo", "dqn"])
def test_clipped_rewards_teach_the_same_whatever_their_size(kind):
    def metrics(scale):
        env, agent = build(kind, clip_rewards=True)
        unroll, *_ = PyDriver(env, agent.collect_policy, []).unroll(env.reset(), (), 16)
        steps = unroll.trajectory.replace(reward=scale * unroll.trajectory.reward)
        return agent.train(unroll._replace(trajectory=steps), 0)

    assert metrics(1) == metrics(50) != metrics(0.5)


@pytest.mark.parametrize("kind", ["ppo", "dqn"])
def test_adapted_statistics_are_restored_and_cannot_change_under_the_update(kind):
    def encoder(layer):
        return lambda seen: layer(seen["vector"])

    layers = keras.layers.Normalization(), keras.layers.Normalization()
    layers[0].adapt(np.float32([[1, 2], [3, 9]]))
    (env, agent), (_, other) = (build(kind, encoder=encoder(layer)) for layer in layers)
    other.set_state(agent.get_state())
    assert_same(*(each.policy.action(lamps().reset()) for each in (agent, other)))
    learn(env, agent, 1)
    layers[0].adapt(np.float32([[0, 0], [1, 1]]))
    with pytest.raises(ValueError, match="statistics have changed since the first update"):
        learn(env, agent, 1)


def test_the_fused_adam_takes_keras_s_steps_with_its_variables():
    rng, ends = np.random.default_rng(0), []
    gradients = [[rng.normal(size=x).astype("f") for x in [(3, 2), ()]] for _ in range(5)]
    for optimizer in FusedAdam(0.1, 1e-2), keras.optimizers.Adam(0.1, epsilon=1e-2):
        layer = keras.layers.Dense(2, kernel_initializer="zeros", kernel_constraint="non_neg")
        layer.build((1, 3))
        variables = [layer.kernel, keras.Variable(np.float32(1))]
        for step in gradients:
            optimizer.apply([*map(keras.ops.convert_to_tensor, step)], variables)
        ends.append([x.numpy() for x in (*variables, *optimizer.variables)])
    for ours, theirs in zip(*ends, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6, strict=True)


def test_an_encoder_sees_each_pixel_standardised():
    env = lamps()
    seen = encoding_for(env.observation_spec(), lambda x: x["image"], 0, normalize_images=True)
    images = np.zeros((4, 8, 8, 1), np.uint8) + np.uint8(87)
    images[:, 0, 0, 0] = 0, 0, 255, 200
    leaves = [keras.ops.array(images), keras.ops.zeros((4, 2))]
    seen.update_statistics(leaves, keras.ops.array([1.0, 1, 1, 0]))
    features = seen(leaves).numpy()
    np.testing.assert_allclose(features[:3, 0], np.array([-1, -1, 2]) / np.sqrt(2), rtol=1e-4)
    np.testing.assert_allclose(features[:, 1:], 0, atol=1e-2)
    with pytest.raises(ValueError, match="normalize_images needs an image"):
        encoding_for(ArraySpec((4,), np.float32), None, 0, normalize_images=True)


def test_normalize_images_scales_floats_by_their_spec_and_leaves_ids_alone():
    spec = {
        "ids": BoundedArraySpec((2, 2), np.int32, 0, 99),
        "image": BoundedArraySpec((2, 2), np.float32, 0, 255),
    }
    leaves = [keras.ops.array(np.full((1, 2, 2), 51, x)) for x in (np.int32, np.float32)]
    for name, expected in ("ids", 51), ("image", 0.2):
        seen = encoding_for(spec, operator.itemgetter(name), 0, normalize_images=True)
        np.testing.assert_allclose(seen(leaves), np.full((1, 4), expected), rtol=1e-5)


def test_ppo_reuses_features_only_where_steps_follow_each_other():
    env, agent = build("ppo", share_encoder=False)
    chained = unroll(env, agent.collect_policy, 6)
    rows, encode, encoded = env.batch_size, agent._actor_critic._encode, []
    agent._actor_critic._encode = lambda seen: encoded.append(len(seen["image"])) or encode(seen)
    skipping = nest.map_structure(lambda x: x[:, ::2], chained)
    for steps, counts in (chained, [6 * rows, rows]), (skipping, [3 * rows, 3 * rows]):
        encoded.clear()
        steps = nest.map_structure(keras.ops.array, steps)
        following = nest.map_structure(
            lambda x: keras.ops.reshape(x, (-1, *x.shape[2:])), steps.next_time_step.observation
        )
        _, features = agent._actor_critic._features(steps)
        np.testing.assert_allclose(features, encode(following), atol=1e-5)
        assert encoded == counts
