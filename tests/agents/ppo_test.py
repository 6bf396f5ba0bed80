import numpy as np
import pytest

from drivetrain.agents.agent import Agent
from drivetrain.agents.ppo import PPOAgent
from drivetrain.drivers.evaluation import evaluate
from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.policies.action_masks import MaskFromKey
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts
from tests import fakes


def build(env, **settings):
    settings = {"seed": 0, "epochs": 2, "jit_compile": False} | settings
    return PPOAgent(env.time_step_spec(), env.action_spec(), **settings)


def collect(env, agent, length):
    return PyDriver(env, agent.collect_policy, []).unroll(env.reset(), (), length)[0]


def weights(agent):
    return np.concatenate([np.ravel(value) for value in fakes.variables_of(agent)])


def cartpole(**arguments):
    return suite_gymnasium.load("CartPole-v1", batch_size=4, seed=0, **arguments)


def test_a_short_unroll_without_an_episode_end_still_trains():
    env = cartpole()
    agent = build(env)
    assert isinstance(agent, Agent)
    unroll = collect(env, agent, 3)
    assert not unroll.trajectory.is_last().any()
    before = [w.numpy() for w in agent.policy.actor.model.weights]
    assert agent.train(unroll)["value_loss"] > 0
    after = agent.policy.actor.model.weights
    assert all((old != new.numpy()).any() for old, new in zip(before, after, strict=True))


def test_boundaries_reach_no_loss_or_statistic():
    env = cartpole(max_episode_steps=3)
    settings = {"normalize_observations": True, "normalize_rewards": True, "minibatch_size": 13}
    plain, disturbed = build(env, **settings), build(env, **settings)
    unroll = collect(env, plain, 10)
    other = nest.copy(unroll)
    boundary = unroll.trajectory.is_boundary()
    assert boundary.any()
    other.trajectory.action[boundary] ^= 1
    other.trajectory.policy_info["log_probability"][boundary] = -1000
    other.trajectory.observation[boundary] = 3
    other.next_time_step.observation[boundary] = -3
    assert plain.train(unroll) == disturbed.train(other)
    np.testing.assert_array_equal(weights(plain), weights(disturbed))


@pytest.mark.parametrize(("discount", "matters"), [(1, True), (0, False)])
def test_the_final_observation_matters_only_at_a_time_limit(discount, matters):
    env = cartpole(max_episode_steps=3)
    agent = build(env, learning_rate=0.0, normalize_observations=False, normalize_rewards=False)
    unroll = collect(env, agent, 3)
    unroll.trajectory.discount[:, -1] = discount
    loss = agent.train(unroll)["value_loss"]
    unroll.next_time_step.observation[:, -1] += 1
    assert (agent.train(unroll)["value_loss"] != loss) == matters


@pytest.mark.parametrize("name", ["Pendulum-v1", "Blackjack-v1"])
def test_the_update_sees_the_probabilities_that_the_policy_recorded(name):
    env = suite_gymnasium.load(name, batch_size=4, seed=0)
    agent = build(env, learning_rate=0.0, normalize_observations=True)
    for _ in range(2):
        assert agent.train(collect(env, agent, 16))["approx_kl"] == pytest.approx(0, abs=1e-6)
    assert agent.collect_policy.backend == "litert"


def test_state_continues_training_exactly():
    env = cartpole()
    settings = {"normalize_observations": True, "normalize_rewards": True, "minibatch_size": 16}
    original, restored = build(env, **settings), build(env, seed=1, **settings)
    original.train(collect(env, original, 16))
    restored.set_state(original.get_state())
    for agent in (original, restored):
        agent.train(collect(cartpole(), agent, 16))
    np.testing.assert_array_equal(weights(original), weights(restored))


def test_annealing_ends_at_a_standstill():
    env = cartpole()
    agent = build(env, anneal=True, normalize_observations=False)
    before = agent.policy.actor.model.get_weights()
    agent.train(collect(env, agent, 8), progress=1.0)
    nest.map_structure(
        np.testing.assert_array_equal, before, agent.policy.actor.model.get_weights()
    )


class MatchTheCue(PyEnvironment):
    """Pays 1 for each element of the action that equals the cue. The value 2 is forbidden."""

    def __init__(self, seed):
        self._rng = np.random.default_rng(seed)

    def observation_spec(self):
        return {"cue": BoundedArraySpec((), np.int64, 0, 1), "action_mask": ArraySpec((2, 3), bool)}

    def action_spec(self):
        return BoundedArraySpec((2,), np.int32, 0, 2)

    def _reset(self):
        self._seen = {"cue": self._rng.integers(2), "action_mask": [[1, 1, 0]] * 2}
        return ts.restart(self._seen)

    def _step(self, action):
        assert (action < 2).all()
        return ts.termination(self._seen, np.sum(action == self._seen["cue"]))


def test_it_learns_masked_multi_discrete_actions_in_one_compiled_call():
    env = BatchedPyEnvironment([MatchTheCue(seed) for seed in range(8)])
    agent = build(
        env,
        learning_rate=3e-3,
        entropy_coefficient=0.01,
        observation_and_action_constraint_splitter=MaskFromKey(),
        jit_compile=True,
    )
    for _ in range(10):
        agent.train(collect(env, agent, 16))
    assert evaluate(env, agent.policy, 40).returns.tolist() == [2] * 40
    assert agent._update.experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"gamma": 1.5}, "gamma must be from 0 to 1"),
        ({"epochs": 2.5}, "epochs must be an integer"),
        ({"learning_rate": "fast"}, "learning_rate must be a number"),
    ],
)
def test_bad_settings_are_refused_by_name(setting, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build(cartpole(), **setting)
