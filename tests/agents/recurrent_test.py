import numpy as np
import pytest

from drivetrain.agents.networks import Recurrent
from drivetrain.agents.ppo import PPOAgent
from drivetrain.drivers.evaluation import evaluate
from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.built_in.cue_recall import CueRecall


def train(delays, updates, length, cell="gru", **settings):
    env = BatchedPyEnvironment([CueRecall(delay, seed=row) for row, delay in enumerate(delays)])
    torso = Recurrent(cell, units=16)
    agent = PPOAgent(env.time_step_spec(), env.action_spec(), seed=0, actor_torso=torso, **settings)
    driver, position = PyDriver(env, agent.collect_policy, []), (env.reset(), ())
    metrics = []
    for _ in range(updates):
        unroll, *position = driver.unroll(*position, length)
        metrics.append(agent.train(unroll))
    return env, agent, metrics


@pytest.mark.parametrize(("cell", "sequence_length"), [("gru", None), ("lstm", 4)])
def test_sequences_played_again_meet_the_recorded_states(cell, sequence_length):
    """One pass with unchanged weights must see what the policy saw, across ends and windows."""
    settings = {"sequence_length": sequence_length, "epochs": 1, "minibatch_size": 1000}
    _, agent, metrics = train(
        [1, 2, 5], 30, 12, cell, learning_rate=0.03, jit_compile=False, **settings
    )
    assert metrics[-1]["entropy"] < 0.6  # The state has come to matter.
    assert max(step["approx_kl"] for step in metrics) < 1e-6
    assert agent.collect_policy.backend == "litert"


def test_it_learns_to_remember_without_retracing():
    env, agent, _ = train([3] * 8, 25, 20, learning_rate=3e-3, epochs=4)
    assert np.mean(evaluate(env, agent.policy, 100).returns) == 1
    assert agent._update.experimental_get_tracing_count() == 1


def test_sequence_length_must_divide_the_unroll():
    with pytest.raises(ValueError, match="sequence_length 5 must divide the unroll's length, 12"):
        train([1], 1, 12, sequence_length=5)
