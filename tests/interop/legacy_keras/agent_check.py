"""`TFAgentsAgent` around real agents."""

from tests.interop.legacy_keras.libraries import OURS

# isort: split

import gin
import gymnasium
import numpy as np
import pytest
import tensorflow as tf
import tf_agents
from tf_agents.networks.q_network import QNetwork
from tf_agents.networks.q_rnn_network import QRnnNetwork

from drivetrain import configs
from drivetrain.drivers.evaluation import evaluate
from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium
from drivetrain.interop.tf_agents import (
    TFAgentsAgent,
    tf_agents_dqn,
    to_tf_agents_environment,
    to_tf_agents_policy,
)
from drivetrain.jobs._run_folder import nest_file
from tests.fakes import assert_same, unroll

REPLAY = {"replay_capacity": 40, "learning_starts": 12, "batch_size": 4, "gradient_steps": 3}


def adapt(env, **options):
    return TFAgentsAgent(env.time_step_spec(), env.action_spec(), **options)


def cartpole(rows=2):
    return suite_gymnasium.load("CartPole-v1", batch_size=rows, seed=0)


def dqn(optimizer, network=QNetwork, **layers):
    def build(step, action):
        q_network = network(step.observation, action, **layers)
        return tf_agents.agents.DqnAgent(step, action, q_network, optimizer())

    return build


def through_a_file(state, folder):
    nest_file.save(folder / "state", state)
    return nest_file.load(folder / "state")


def test_a_restored_ppo_learns_exactly_as_the_original(tmp_path):
    gin.parse_config_file(str(configs.bundled()["tf_agents_ppo_pendulum"]))
    gin.bind_parameter("PPOClipAgent.num_epochs", 1)
    env = suite_gymnasium.load("Pendulum-v1", batch_size=2, seed=0)
    original, restored = adapt(env, seed=0), adapt(env, seed=1)
    data = unroll(env, original.collect_policy, 8)
    first = original.train(data, 0)
    restored.set_state(through_a_file(original.get_state(), tmp_path))
    for _ in range(2):  # The second loss depends on the optimiser's restored moments.
        assert original.train(data, 0) == pytest.approx(restored.train(data, 0), rel=1e-6)
    assert original.train(data, 0) != first


@pytest.mark.parametrize(
    "optimizer",
    [tf.keras.optimizers.Adam, tf.keras.optimizers.legacy.Adam, tf.compat.v1.train.AdamOptimizer],
    ids=["keras", "legacy", "v1"],
)
def test_the_state_covers_networks_optimiser_and_replay(optimizer, tmp_path):
    env = cartpole()
    original, restored = (adapt(env, build=dqn(optimizer), seed=seed, **REPLAY) for seed in (0, 1))
    blank = original.get_state()
    data = unroll(env, original.collect_policy, 4)
    assert original.train(data, 0) == {}
    assert original.train(data, 0)["loss"] > 0
    assert original.tf_agent.train_step_counter.numpy() >= 3

    state = through_a_file(original.get_state(), tmp_path)
    restored.set_state(state)
    assert_same(restored.get_state(), state)
    saved = [
        tf.train.load_checkpoint(tf.train.Checkpoint(a=x.tf_agent).write(f"{tmp_path}/{i}"))
        for i, x in enumerate((original, restored))
    ]
    names = [name for name in saved[0].get_variable_to_shape_map() if name.endswith("_VALUE")]
    assert any("optimizer" in name for name in names)
    assert_same(*([reader.get_tensor(name) for name in names] for reader in saved))
    stored = next(value for value in state["replay"] if value.shape == (40, 4))
    assert_same(stored.reshape(2, 20, 4)[:, :4], data.trajectory.observation)

    count = len(blank["variables"])
    with pytest.raises(ValueError, match=f"has {count - 1} variables, and the agent {count}"):
        restored.set_state({**blank, "variables": blank["variables"][1:]})
    with pytest.raises(ValueError, match="variable of shape"):
        restored.set_state({**blank, "variables": [x[None] for x in blank["variables"]]})
    assert_same(restored.get_state(), state)
    restored.set_state(blank)
    assert_same(restored.get_state(), blank)


def test_an_agent_with_memory_trains_on_a_batch_and_plays_alone():
    env = cartpole()
    build = dqn(tf.keras.optimizers.legacy.Adam, QRnnNetwork, lstm_size=(3,))
    agent = adapt(env, build=build, sequence_length=3, seed=0, **REPLAY)
    assert np.isfinite(agent.train(unroll(env, agent.collect_policy, 8), 0)["loss"])
    alone = evaluate(cartpole(None), agent.policy, 1).returns[0]
    assert alone == evaluate(cartpole(), agent.policy, 2).returns[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "build must be a function"),
        ({"build": lambda *specs: OURS}, "must give a TFAgent, got Library"),
        ({"build": tf_agents_dqn}, "give it a replay_capacity"),
        (
            {"build": tf_agents_dqn, "replay_capacity": 10},
            "replay_capacity must be .* at least 1000",
        ),
        ({"build": tf_agents_dqn, "batch_size": 0}, "batch_size must be .* at least 1"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        adapt(cartpole(), **options)


def test_pieces_that_do_not_fit_are_named():
    with pytest.raises(ValueError, match="needs a discrete action"):
        adapt(suite_gymnasium.load("Pendulum-v1"), build=tf_agents_dqn, **REPLAY)
    with pytest.raises(TypeError, match=r"suite_gymnasium\.wrap"):
        to_tf_agents_environment(gymnasium.make("CartPole-v1"))

    agent = adapt(cartpole(), build=tf_agents_dqn, **REPLAY)
    with pytest.raises(TypeError, match="Expected a PyPolicy"):
        to_tf_agents_policy(agent.tf_agent.policy)
    two, three = (
        PyDriver(env, agent.collect_policy, []).unroll(env.reset(), (), 2)[0]
        for env in (cartpole(2), cartpole(3))
    )
    agent.train(two, 0)
    with pytest.raises(ValueError, match="holds 2 rows, but this unroll has 3"):
        agent.train(three, 0)
