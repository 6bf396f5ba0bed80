import functools

import gin
import numpy as np
import pytest

from drivetrain.agents.dqn import DQNAgent
from drivetrain.agents.ppo import PPOAgent
from drivetrain.agents.sac import SACAgent
from drivetrain.environments import suite_tf
from drivetrain.jobs._loop.cycle import join
from drivetrain.jobs._loop.job_batches import load_batch
from drivetrain.jobs._loop.stopwatch import Stopwatch
from drivetrain.jobs.compiled_collector import CompiledCollector
from drivetrain.jobs.errors import JobError
from drivetrain.jobs.train import train
from drivetrain.specs import nest
from tests.fakes import assert_same, variables_of

LOAD = functools.partial(load_batch, "CartPole-v1", (), 0, "collect")


def new_agent(collector, seed):
    specs = collector.env.time_step_spec(), collector.env.action_spec()
    return PPOAgent(
        *specs, seed=seed, epochs=2, minibatch_size=32, normalize_rewards=True, jit_compile=False
    )


def started(suite, seed, observers=((), (), ())):
    collector = CompiledCollector("CartPole-v1", LOAD, 2, seed, suite=suite, jit_compile=False)
    agent = new_agent(collector, seed)
    collector.advance = join(collector, agent, observers, 32, Stopwatch())
    return collector, agent


@pytest.mark.parametrize("suite", [suite_tf.load, None])
def test_state_continues_exactly(suite):
    (one, agent), (other, other_agent) = started(suite, 0), started(suite, 1)
    one.advance(0)
    other_agent.set_state(agent.get_state())
    other.set_state(one.get_state())
    assert_same(other.advance(0.5), one.advance(0.5))
    assert_same(variables_of(other_agent), variables_of(agent))


def test_it_learns_as_train_does_and_observers_see_the_steps():
    seen = []
    collector, agent = started(suite_tf.load, 0, ([seen.append], (), ()))
    apart = new_agent(collector, 0)
    unroll, metrics = collector.advance(0)
    assert_same(nest.stack(seen, axis=1), unroll.trajectory)
    assert metrics == pytest.approx(apart.train(unroll, 0), abs=1e-5)
    for pair in zip(variables_of(agent), variables_of(apart), strict=True):
        np.testing.assert_allclose(*pair, atol=1e-5)


def test_what_a_graph_cannot_do_is_refused(tmp_path):
    collector = functools.partial(CompiledCollector, suite=suite_tf.load)
    with pytest.raises(JobError, match="None would bridge"):
        train(tmp_path, env="Acrobot-v1", collector=collector)
    with pytest.raises(ValueError, match="print observes infos"):
        started(suite_tf.load, 0, ((), (), [print]))
    gin.bind_parameter("drivetrain.train.env_wrappers", [abs])
    try:
        with pytest.raises(JobError, match="env_wrappers cannot change"):
            train(tmp_path, collector=collector)
    finally:
        gin.clear_config()


@pytest.mark.parametrize(("limit", "ends"), [(3, 8), (0, 0)])
def test_the_time_limit_bound_for_evaluation_holds_in_training_too(limit, ends):
    gin.bind_parameter("drivetrain.load.max_episode_steps", limit)
    try:
        env = CompiledCollector("Pendulum-v1", LOAD, 1, 0, suite=suite_tf.load).env
    finally:
        gin.clear_config()
    steps = 32 if limit else 205
    assert sum(env.step([[0.0]]).is_last().numpy().item() for _ in range(steps)) == ends


@pytest.mark.parametrize(
    ("agent_class", "name"), [(DQNAgent, "CartPole-v1"), (SACAgent, "Pendulum-v1")]
)
def test_off_policy_agents_learn_after_the_call_and_continue_exactly(agent_class, name):
    def begun(seed):
        collector = CompiledCollector(name, LOAD, 2, seed, suite=suite_tf.load, jit_compile=False)
        specs = collector.env.time_step_spec(), collector.env.action_spec()
        small = {"batch_size": 4, "gradient_steps": 1, "replay_capacity": 200}
        agent = agent_class(*specs, seed=seed, learning_starts=8, jit_compile=False, **small)
        collector.advance = join(collector, agent, ((), (), ()), 8, Stopwatch())
        return collector, agent

    (one, agent), (other, other_agent) = begun(0), begun(1)
    assert np.isfinite(one.advance(0)[1]["loss"])
    other_agent.set_state(agent.get_state())
    other.set_state(one.get_state())
    assert_same(other.advance(0.5), one.advance(0.5))
