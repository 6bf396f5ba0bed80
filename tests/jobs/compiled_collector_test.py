import functools

import gin
import numpy as np
import pytest

from drivetrain.agents.ppo import PPOAgent
from drivetrain.environments import suite_tf
from drivetrain.jobs.compiled_collector import CompiledCollector
from drivetrain.jobs.environment_names import load_batch
from drivetrain.jobs.errors import JobError
from drivetrain.jobs.train import train
from drivetrain.specs import nest
from tests.fakes import assert_same

LOAD = functools.partial(load_batch, "CartPole-v1", (), 0, "collect")


def new_agent(collector, seed):
    specs = collector.time_step_spec(), collector.action_spec()
    return PPOAgent(
        *specs, seed=seed, epochs=2, minibatch_size=32, normalize_rewards=True, jit_compile=False
    )


def started(suite, seed, observers=((), (), ())):
    collector = CompiledCollector("CartPole-v1", LOAD, 2, seed, suite=suite, jit_compile=False)
    agent = new_agent(collector, seed)
    collector.start(agent, observers, 32)
    return collector, agent


@pytest.mark.parametrize("suite", [suite_tf.load, None])
def test_state_continues_exactly(suite):
    (one, agent), (other, other_agent) = started(suite, 0), started(suite, 1)
    one.advance(0)
    other_agent.set_state(agent.get_state())
    other.set_state(one.get_state())
    assert_same(other.advance(0.5), one.advance(0.5))
    assert_same(other_agent.get_state()["variables"], agent.get_state()["variables"])


def test_it_learns_as_train_does_and_observers_see_the_steps():
    seen = []
    collector, agent = started(suite_tf.load, 0, ([seen.append], (), ()))
    apart = new_agent(collector, 0)
    unroll, figures = collector.advance(0)
    assert_same(nest.stack(seen, axis=1), unroll.trajectory)
    assert figures == pytest.approx(apart.train(unroll, 0), abs=1e-5)
    for pair in zip(agent.get_state()["variables"], apart.get_state()["variables"], strict=True):
        np.testing.assert_allclose(*pair, atol=1e-5)


def test_what_a_graph_cannot_do_is_refused(tmp_path):
    collector = functools.partial(CompiledCollector, suite=suite_tf.load)
    with pytest.raises(JobError, match="None would bridge"):
        train(tmp_path, env="Acrobot-v1", collector=collector)
    with pytest.raises(ValueError, match="print observes infos"):
        started(suite_tf.load, 0, ((), (), [print]))
    gin.bind_parameter("drivetrain.train.env_wrappers", [abs])
    try:
        with pytest.raises(JobError, match="env_wrappers cannot wrap"):
            train(tmp_path, collector=collector)
    finally:
        gin.clear_config()
