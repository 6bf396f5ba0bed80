"""`ClassicAgent` in TF-Agents' kind of loop, and `tf.train.Checkpoint` for all parts of one."""

import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from drivetrain import (
    ArraySpec,
    AverageReturnMetric,
    BoundedArraySpec,
    ClassicAgent,
    DQNAgent,
    DynamicEpisodeDriver,
    KerasPolicy,
    Mlp,
    PPOAgent,
    PyDriver,
    PyTFEagerPolicy,
    RandomPyPolicy,
    RandomTFPolicy,
    Recurrent,
    ReplayBuffer,
    SACAgent,
    TFKerasPolicy,
    TFPyEnvironment,
    TFUniformReplayBuffer,
    Trajectory,
    load,
)
from drivetrain.agents.losses import ppo_loss
from drivetrain.trajectories.time_step import restart, time_step_spec
from tests import fakes

F, M, L = 0, 1, 2
SPECS = time_step_spec(ArraySpec((1,), np.float32)), BoundedArraySpec((), np.int64, 0, 1)
RAW = {"normalize_observations": False, "normalize_rewards": False, "jit_compile": False}
RAW |= {"gamma": 0.5, "learning_rate": 0.0}
EXAMPLES = Path(__file__).parents[2] / "examples" / "classic_loops"


def frames(*rows, info=lambda zeros: ()):
    """Each frame is its step type, observation, next step type, reward and discount."""
    kind, seen, next_kind, reward, discount = np.float32(rows).transpose(2, 0, 1)
    zeros = np.zeros_like(seen)
    kinds = np.int32(kind), np.int32(next_kind)
    return Trajectory(
        kinds[0], seen[..., None], np.int64(zeros), info(zeros), kinds[1], reward, discount
    )


def test_an_eager_action_follows_the_weights_and_the_random_stream():
    learner = DQNAgent(*SPECS, torso=Mlp(()), seed=0, **RAW)
    agent, time_step = ClassicAgent(learner), restart(np.ones((1, 1), "f"), batch_size=1)
    for best in 0, 1:
        state = learner.get_state()
        state["networks"]["q"] = [np.eye(2, dtype="f")[[best]], np.zeros(2, "f")]
        learner.set_state(state)
        assert agent.policy.action(time_step).action == best
    assert {int(agent.collect_policy.action(time_step).action[0]) for _ in range(30)} == {0, 1}


def test_dqn_s_targets_are_right_at_every_kind_of_ending():
    learner = DQNAgent(*SPECS, torso=Mlp(()), n_steps=3, **RAW)
    state = learner.get_state()
    for name in "q", "target_q":  # Q is the observation, for both actions.
        state["networks"][name] = [np.ones((1, 2), "f"), np.zeros(2, "f")]
    learner.set_state(state)
    after = (F, 50, M, 8, 1)
    experience = frames(
        [(M, 10, M, 2, 1), (M, 11, M, 4, 1), (M, 12, M, 8, 1), (M, 16, M, 9, 1)],
        [(M, 10, M, 2, 1), (M, 11, L, 4, 1), (L, 12, F, 0, 1), after],  # A time limit.
        [(M, 10, M, 2, 1), (M, 11, L, 4, 0), (L, 12, F, 0, 1), after],
        [(M, 10, M, 2, 1), (M, 11, M, 4, 1), after, (M, 51, M, 8, 1)],  # A reset between runs.
        [(M, 10, M, 2, 1), (M, 11, L, 4, 0), after, (M, 51, M, 8, 1)],  # No boundary was stored.
        [(L, np.nan, F, 0, 1), after, (M, 51, M, 8, 1), (M, 52, M, 8, 1)],
    )
    targets = np.array([6 + 16 / 8, 4 + 12 / 4, 4, 2 + 11 / 2, 4, 10])
    agent, weights = ClassicAgent(learner), np.float32([1, 1, 1, 1, 2, 1])
    for train in agent.train, tf.function(agent.train):
        loss, extra = train(experience, weights)
        np.testing.assert_allclose(extra["td_error"], 10 - targets)
        assert float(loss) == pytest.approx(np.mean(weights * (10 - targets) ** 2 / 2))
    assert agent.train_step_counter.numpy() == 2
    with pytest.raises(ValueError, match=r"must be \[B, 4\], got \(1, 2\)"):
        agent.train(frames([after, after]))


def test_ppo_s_targets_are_right_at_every_kind_of_ending():
    def loss(batch):
        """Reports the value target of the step at each observation from 0 to 9."""
        at = tf.one_hot(tf.cast(batch.observation[:, 0], tf.int32), 10) * batch.mask[:, None]
        targets = tf.unstack(tf.reduce_sum(at * batch.value_target[:, None], axis=0))
        return ppo_loss(batch)[0], dict(zip("0123456789", targets, strict=True))

    learner = PPOAgent(*SPECS, critic_torso=Mlp(()), lam=1, epochs=1, loss=loss, **RAW)
    state = learner.get_state()
    state["networks"]["critic"] = [np.ones((1, 1), "f"), np.zeros(1, "f")]  # V is the observation.
    learner.set_state(state)
    row = [(F, 0, L, 1, 1), (L, 1, F, 0, 1), (F, 2, L, 1, 0), (L, 3, F, 0, 1)]
    row += [(F, 4, M, 1, 1), (M, 5, M, 1, 1), (F, 6, M, 1, 1), (M, 7, M, 1, 1), (M, 8, M, 1, 1)]
    row += [(M, 9, M, 1, 1)]
    experience = frames(row, info=lambda zeros: {"log_probability": zeros, "policy_state": ()})
    agent = ClassicAgent(learner)

    def targets(weights=None):
        extra = agent.train(experience, weights).extra
        return [float(extra[name]) for name in "0123456789"]

    assert targets() == [1.5, 0, 1, 0, 3.5, 0, 2.875, 3.75, 5.5, 0]
    assert targets(np.arange(10)[None] != 7) == [1.5, 0, 1, 0, 3.5, 0, 4.5, 0, 5.5, 0]
    assert learner.get_state()["optimizers"]["all"][0] == 2
    with pytest.raises(tf.errors.OpError, match="only keep a step with 1"):
        targets(0.5)


def test_padding_adds_no_gradient_step():
    learner = PPOAgent(*SPECS, epochs=3, minibatch_size=2, **RAW)
    info = {"info": lambda zeros: {"log_probability": zeros, "policy_state": ()}}
    ClassicAgent(learner).train(frames([(M, 1, M, 1, 1)] * 6, **info))
    assert learner.get_state()["optimizers"]["all"][0] == 3 * 3  # 5 steps, padded to 8.


def test_a_checkpoint_of_the_classic_agent_or_its_policy_loads_into_the_plain_one(tmp_path):
    def plain(seed):
        return DQNAgent(*SPECS, hidden_sizes=(), exploration_fraction=0, seed=seed)

    classic, whole, served = ClassicAgent(plain(0)), plain(1), plain(2).policy
    assert classic.get_state()["other_variables"]["exploration"] == [pytest.approx(0.05)]
    path = tf.train.Checkpoint(a=classic, b=classic.policy).save(str(tmp_path / "saved"))
    tf.train.Checkpoint(a=whole, b=served).restore(path).expect_partial()
    for policy in whole.policy, served:
        fakes.assert_same(
            policy.actor.model.get_weights(), classic.policy.actor.model.get_weights()
        )


def test_a_recurrent_ppo_replays_the_states_that_it_acted_from():
    env = TFPyEnvironment(load("CartPole-v1", batch_size=2, seed=0))
    settings = {"actor_torso": Recurrent("gru", 4, ()), "sequence_length": 3, "epochs": 1}
    learner = PPOAgent(env.time_step_spec(), env.action_spec(), seed=0, **settings, **RAW)
    state = learner.get_state()
    state["networks"]["actor"] = [30 * x for x in state["networks"]["actor"]]
    learner.set_state(state)
    agent = ClassicAgent(learner)
    buffer = TFUniformReplayBuffer(agent.collect_data_spec, 2)
    tf.function(DynamicEpisodeDriver(env, agent.collect_policy, [buffer.add_batch], None, 3).run)()
    assert float(agent.train(buffer.gather_all()).extra["approx_kl"]) == pytest.approx(0, abs=1e-7)


def test_epsilon_and_the_learning_rate_follow_the_counter():
    learner = DQNAgent(
        *SPECS, hidden_sizes=(), exploration_fraction=1, final_epsilon=0, jit_compile=False
    )
    agent = ClassicAgent(learner, schedule_steps=200, train_step_counter=tf.Variable(100))
    agent.train(frames([(M, 1, M, 1, 1)] * 2))
    state = learner.get_state()
    assert state["other_variables"]["exploration"] == [0.5]
    assert state["optimizers"]["q"][1] == pytest.approx((1e-3 + 5e-5) / 2)


@pytest.mark.parametrize(("name", "iterations"), [("dqn", 20), ("sac", 20), ("ppo", 1)])
def test_each_example_saves_and_exports(name, iterations, tmp_path):
    main = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]
    assert np.isfinite(main(tmp_path, iterations))
    saved = tf.train.load_checkpoint(str(tmp_path / "checkpoints"))
    assert saved.get_tensor("agent/train_step_counter/.ATTRIBUTES/VARIABLE_VALUE") == iterations
    act = Interpreter(str(tmp_path / "policy" / "policy.tflite")).get_signature_runner()
    assert list(act.get_input_details()) == ["observation"]


def restored(saved, fresh, tmp_path):
    path = tf.train.Checkpoint(part=saved).save(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(part=fresh).restore(path).assert_consumed()
    return fresh


def test_a_restored_classic_agent_takes_the_same_next_step(tmp_path):
    env = load("Pendulum-v1", batch_size=4, seed=0)
    specs = env.time_step_spec(), env.action_spec()
    one, other = (
        ClassicAgent(SACAgent(*specs, hidden_sizes=(3,), jit_compile=False, seed=x)) for x in (0, 1)
    )
    experience = fakes.unroll(env, RandomPyPolicy(*specs, seed=0), 2).trajectory
    one.train(experience)
    restored(one, other, tmp_path)
    time_step = env.reset()
    results = [
        (x.train(experience).loss, x.collect_policy.action(time_step).action) for x in (one, other)
    ]
    np.testing.assert_array_equal(results[0][0], results[1][0])
    np.testing.assert_array_equal(results[0][1], results[1][1])
    fakes.assert_same(other.agent.get_state(), one.agent.get_state())
    assert other.train_step_counter.numpy() == 2


def adapted_model(seed):
    normalization = keras.layers.Normalization()
    normalization.adapt(np.random.default_rng(seed).normal(size=(2, 3)))
    dense = keras.layers.Dense(2, kernel_initializer=keras.initializers.RandomNormal(seed=seed))
    return keras.Sequential([keras.Input((3,)), normalization, dense])


@pytest.mark.parametrize(
    "make",
    [
        lambda *specs, seed: KerasPolicy(*specs, adapted_model(seed), seed=seed),
        lambda *specs, seed: TFKerasPolicy(*specs, adapted_model(seed), seed=seed),
        lambda *specs, seed: PyTFEagerPolicy(TFKerasPolicy(*specs, adapted_model(seed), seed=seed)),
        RandomPyPolicy,
        RandomTFPolicy,
    ],
)
def test_a_restored_policy_acts_alike(make, tmp_path):
    env = load("Pendulum-v1", batch_size=4, seed=0)
    one, other = (make(env.time_step_spec(), env.action_spec(), seed=x) for x in (0, 1))
    time_step = env.reset()
    assert not np.array_equal(one.action(time_step).action, other.action(time_step).action)
    restored(one, other, tmp_path)
    np.testing.assert_array_equal(other.action(time_step).action, one.action(time_step).action)


def test_a_checkpoint_of_other_weights_is_refused(tmp_path):
    env = load("Pendulum-v1")
    specs = env.time_step_spec(), env.action_spec()
    plain = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    with pytest.raises(ValueError, match="has weights of the shapes"):
        restored(TFKerasPolicy(*specs, adapted_model(0)), TFKerasPolicy(*specs, plain), tmp_path)


def test_an_agent_a_replay_buffer_and_a_metric_are_restored_whole(tmp_path):
    env = load("CartPole-v1", batch_size=2, seed=0)

    def parts(seed):
        agent = DQNAgent(env.time_step_spec(), env.action_spec(), hidden_sizes=(3,), seed=seed)
        return [
            agent,
            ReplayBuffer(agent.policy.trajectory_spec, 200, seed=seed),
            AverageReturnMetric(),
        ]

    agent, replay, metric = saved = parts(0)
    unroll = PyDriver(env, agent.collect_policy, [metric]).unroll(env.reset(), (), 60)[0]
    agent.train(unroll)
    replay.add_unroll(unroll)
    agent_again, replay_again, metric_again = restored(saved, parts(1), tmp_path)
    fakes.assert_same(agent_again.get_state(), agent.get_state())
    fakes.assert_same(replay_again.sample_transitions(9)[1], replay.sample_transitions(9)[1])
    assert metric_again.result() == metric.result() > 0
