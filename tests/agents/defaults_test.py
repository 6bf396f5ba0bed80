"""The agents learn on their defaults, whatever units and kinds of values a task has."""

import functools
import math

import gymnasium
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from benchmarks.raw_tasks import Inventory
from drivetrain import (
    BatchedPyEnvironment,
    BoundedArraySpec,
    ConnectFour,
    DQNAgent,
    PPOAgent,
    PyDriver,
    SACAgent,
    evaluate,
    load,
    wrap,
)
from drivetrain.agents.normalization import RewardScaler, RunningNormalization
from drivetrain.policies.distributions import SquashedGaussian
from drivetrain.trajectories import Trajectory
from tests import fakes


def batch(make, rows=8):
    return BatchedPyEnvironment([wrap(make(), seed=row) for row in range(rows)])


def trained(kind, env, unrolls, length=128, **settings):
    agent = kind(env.time_step_spec(), env.action_spec(), seed=0, **settings)
    driver, position = PyDriver(env, agent.collect_policy, []), (env.reset(), ())
    for done in range(unrolls):
        unroll, *position = driver.unroll(*position, length)
        agent.metrics = agent.train(unroll, done / unrolls)
    return agent


def score(env, agent, episodes=16):
    return evaluate(env, agent.policy, episodes).returns.mean()


class Quiz(gymnasium.Env):
    """One step. `ask` draws an observation and its answer, and `pay` scores the action."""

    def __init__(self, observation_space, action_space, ask, pay):
        self.observation_space, self.action_space = observation_space, action_space
        self._ask, self._pay = ask, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._seen, self._answer = self._ask(self.np_random)
        return self._seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self._seen, self._pay(action, self._answer), True, False, {}


@pytest.mark.parametrize(("kind", "unrolls"), [(PPOAgent, 30), (DQNAgent, 20), (SACAgent, 12)])
def test_the_inventory_task_is_learned_in_raw_units_large_or_small(kind, unrolls):
    """The rule earns 376,000. Without normalisation PPO gets 298,000 in three times the steps."""
    scale = {PPOAgent: 1000, DQNAgent: 1, SACAgent: 1e-6}[kind]
    make = functools.partial(Inventory, kind is DQNAgent, scale)
    agent = trained(kind, batch(make), unrolls)
    assert score(batch(make), agent) / scale > 335_000
    if kind is not PPOAgent:
        (start, _, end), *_ = agent.replay.sample_transitions(999)
        assert start.observation["price"].mean() / scale == pytest.approx(100, abs=5)
        assert np.abs(end.reward).max() / scale > 10_000


def test_sac_learns_pendulum():
    env = load("Pendulum-v1", batch_size=8, seed=0)
    assert score(env, trained(SACAgent, env, 14)) > -200


@pytest.mark.parametrize(("rows", "length"), [(1, 3), (3, 50)])
def test_updates_follow_the_steps_and_not_the_unrolls_or_boundaries(rows, length):
    env = load("CartPole-v1", batch_size=rows, seed=0, max_episode_steps=2)
    settings = {"hidden_sizes": (2,), "batch_size": 2, "learning_starts": 1, "jit_compile": False}
    agent = trained(DQNAgent, env, 300 // (rows * length), length, updates_per_step=0.3, **settings)
    assert len(agent.replay) in (200, 201)  # A third of the frames are boundaries.
    assert agent.get_state()["optimizers"]["q"][0] == 60
    fixed = trained(DQNAgent, env, 2, length, updates_per_step=0.3, gradient_steps=7, **settings)
    assert fixed.get_state()["optimizers"]["q"][0] == 14


def test_a_constant_feature_is_zero_in_any_units():
    layer, features = RunningNormalization(), tf.constant([[0.1, 1234.5, 3e7]] * 77)
    layer.build((3,))
    layer.update(features, tf.ones(77))
    assert not np.any(layer(features))
    assert not np.any(layer(features * 1.001))


@pytest.mark.parametrize(
    ("rewards", "scaled"), [([0] * 999 + [-5], -1000 / math.sqrt(999)), ([7, 7], 10), ([0, 0], 0)]
)
def test_a_rare_reward_is_not_clipped_and_a_constant_one_stays_finite(rewards, scaled):
    reward, scaler = tf.constant([rewards], tf.float32), RewardScaler(gamma=0.0)
    steps = Trajectory(tf.ones_like(reward, tf.int32), (), (), (), (), reward, ())
    scaler.update(steps, tf.ones_like(reward), tf.zeros(1))
    assert float(scaler(reward)[0, -1]) == pytest.approx(scaled, rel=1e-3)


def test_clipped_rewards_are_not_scaled_as_well():
    env = load("CartPole-v1")
    for kind in PPOAgent, DQNAgent:
        agent = kind(env.time_step_spec(), env.action_spec(), clip_rewards=True)
        assert list(agent.get_state()["normalizers"]) == ["observations"]


def is_right(action, answer):
    return float(action == answer)


def test_a_depth_image_beside_a_colour_one_is_learned():
    """Only the colour image shows the answer. Unscaled depths would drown it."""
    colour, depth = spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Box(0, 65535, (8, 8, 1), "u2")

    def ask(generator):
        seen = {
            "colour": np.zeros((8, 8, 3), "u1"),
            "depth": generator.integers(9999, size=(8, 8, 1)),
        }
        seen["colour"][..., answer := generator.integers(2)] = 255
        return seen | {"depth": np.uint16(seen["depth"])}, answer

    space = spaces.Dict(colour=colour, depth=depth)
    env = batch(lambda: Quiz(space, spaces.Discrete(2), ask, is_right))
    assert score(env, trained(PPOAgent, env, 3, 32), 32) == 1


def test_the_parity_of_many_categories_is_learned():
    def ask(generator):
        return (value := 1000 + generator.integers(24)), value % 2

    env = batch(lambda: Quiz(spaces.Discrete(1025), spaces.Discrete(2), ask, is_right))
    agent = trained(DQNAgent, env, 3, learning_starts=100)
    assert agent.policy.backend == "litert"
    assert score(env, agent, 64) == 1


def aiming(low, high, centre):
    def ask(generator):
        return (seen := generator.uniform(-0.5, 0.5, 1).astype("f")), centre + seen[0]

    def pay(action, answer):
        return -abs(action[0] - answer)

    return batch(lambda: Quiz(spaces.Box(-1, 1, (1,)), spaces.Box(low, high, (1,)), ask, pay))


@pytest.mark.parametrize(
    ("low", "high", "centre", "std"), [(0, np.inf, 1.5, None), (-100, 100, 0, 1.0)]
)
def test_ppo_aims_within_one_bound_or_within_bounds_that_are_far_too_wide(low, high, centre, std):
    env = aiming(low, high, centre)
    agent = trained(PPOAgent, env, 10, initial_action_std=std)
    assert agent.policy.backend == "litert"
    assert score(env, agent) > -0.08
    warm, time_step = trained(PPOAgent, env, 0), env.reset()
    warm.init_from(agent.get_state())  # The weights include the spread.
    fakes.assert_same(warm.policy.action(time_step), agent.policy.action(time_step))


@pytest.mark.parametrize("std", [0, [1, 1], "wide", math.inf])
def test_a_wrong_first_spread_is_named(std):
    with pytest.raises(ValueError, match="initial_action_std must be a number above 0"):
        trained(PPOAgent, aiming(-1, 1, 0), 0, initial_action_std=std)


@pytest.mark.parametrize(("low", "high"), [(3, np.inf), (-np.inf, -3)])
def test_the_density_of_an_action_with_one_bound_sums_to_one(low, high):
    gaussian = SquashedGaussian(BoundedArraySpec((), np.float32, low, high))
    samples = tf.linspace(-6.0, 6.0, 2001)
    actions = gaussian.squash(samples).numpy()
    density = np.exp(gaussian.log_probability(tf.zeros((2001, 2)), samples))
    assert np.trapezoid(density, actions) == pytest.approx(1, abs=1e-3)
    assert gaussian.squash(tf.constant([-1e4, 1e4])).numpy().tolist() in ([3, 10003], [-10003, -3])


@pytest.mark.parametrize(
    "layer", [functools.partial(keras.layers.Dropout, 0.5), keras.layers.BatchNormalization]
)
def test_an_unchanged_actor_has_the_ratio_one_whatever_its_layers(layer):
    def torso(features, *, seed):
        return layer()(keras.layers.Dense(8)(features) * 300), [], []

    env = load("CartPole-v1", batch_size=4, seed=0)
    settings = {"encoder": lambda seen: layer()(seen), "epochs": 1, "jit_compile": False}
    agent = trained(PPOAgent, env, 2, 16, actor_torso=torso, learning_rate=0.0, **settings)
    assert agent.metrics["clip_fraction"] == 0
    assert agent.metrics["approx_kl"] == pytest.approx(0, abs=1e-7)


def test_ppo_refuses_an_actor_that_is_random_while_it_acts():
    def encoder(seen):
        return Noisy()(seen)

    class Noisy(keras.layers.Dropout):
        def __init__(self):
            super().__init__(0.5)

        def call(self, features):
            return super().call(features, training=True)

    with pytest.raises(ValueError, match=r"Noisy 'noisy.*even while acting"):
        trained(PPOAgent, load("CartPole-v1"), 0, encoder=encoder)


@pytest.mark.parametrize("kind", [PPOAgent, DQNAgent])
def test_a_mask_in_the_observation_is_used_unless_that_is_turned_off(kind):
    env = BatchedPyEnvironment([ConnectFour(seed=row) for row in range(16)])
    agent = trained(kind, env, 0)
    seen = fakes.unroll(env, agent.collect_policy, 40).trajectory
    allowed = np.take_along_axis(seen.observation["action_mask"], seen.action[..., None], -1)[
        ..., 0
    ]
    assert not seen.observation["action_mask"][~seen.is_boundary()].all()
    assert allowed[~seen.is_boundary()].all()
    unmasked = trained(kind, env, 0, use_action_mask=False)
    assert unmasked.policy.observation_and_action_constraint_splitter is None
