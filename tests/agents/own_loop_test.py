"""Agents as a user's own program builds and trains them."""

import functools
import gc
import re
import weakref

import numpy as np
import pytest
from tensorflow.python.eager import context

from drivetrain.agents.dqn import DQNAgent
from drivetrain.agents.networks import Mlp
from drivetrain.agents.ppo import PPOAgent
from drivetrain.agents.sac import SACAgent
from drivetrain.environments import suite_gymnasium
from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts
from tests import fakes

LINEAR = Mlp(())
REPLAY = {"learning_starts": 4, "batch_size": 4, "gradient_steps": 1, "replay_capacity": 100}
AGENTS = {
    "PPO": functools.partial(PPOAgent, actor_torso=LINEAR, critic_torso=LINEAR, epochs=1),
    "DQN": functools.partial(DQNAgent, torso=LINEAR, **REPLAY),
    "SAC": functools.partial(SACAgent, actor_torso=LINEAR, critic_torso=LINEAR, **REPLAY),
}


def build(name, **settings):
    env = suite_gymnasium.load("CartPole-v1" if name == "DQN" else "Pendulum-v1", seed=0)
    return env, AGENTS[name](env.time_step_spec(), env.action_spec(), **{"seed": 0} | settings)


def random_unroll(env, length):
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    return fakes.unroll(env, policy, length)


@pytest.mark.parametrize("name", AGENTS)
def test_both_policies_act_on_the_new_weights_after_train(name, monkeypatch):
    monkeypatch.setattr(
        "drivetrain.policies.keras_policy.LITERT_MAX_WEIGHTS", 0
    )  # Compiles sooner.
    env, agent = build(name, learning_rate=0.1, jit_compile=False)
    unroll, step = fakes.unroll(env, agent.collect_policy, 8), env.reset()

    def log_probabilities():
        policies = agent.policy, agent.collect_policy
        return np.array([p.action(step, seed=0).info["log_probability"] for p in policies])

    before = log_probabilities()
    agent.train(unroll, 0.5)
    after = log_probabilities()
    for policy in agent.policy, agent.collect_policy:
        KerasPolicy.refresh(policy)
    assert after.tolist() == log_probabilities().tolist()
    assert (after != before).all()


def test_without_progress_epsilon_falls_by_the_steps_and_survives_a_restore():
    settings = {"exploration_steps": 10, "final_epsilon": 0.5, "learning_starts": 50}
    (env, agent), (_, restored) = build("DQN", **settings), build("DQN", **settings)
    unroll = random_unroll(env, 4)
    assert agent.train(unroll)["epsilon"] == pytest.approx(0.8)
    restored.set_state(agent.get_state())
    assert [restored.train(unroll)["epsilon"] for _ in range(3)] == pytest.approx([0.6, 0.5, 0.5])
    assert restored.train(unroll, 0.0)["epsilon"] == 1


def test_like_agents_run_one_compiled_update_on_their_own_weights(monkeypatch):
    """TensorFlow never frees what XLA has compiled for a function, so the names are counted."""
    called, call = [], context.Context.call_function

    def noting(self, name, *arguments, **keywords):
        called.append(name)
        return call(self, name, *arguments, **keywords)

    def trained(seed):
        env, agent = build("DQN", seed=seed, learning_rate=0.1 * (seed + 1))
        unroll = random_unroll(env, 8)
        with monkeypatch.context() as patch:
            patch.setattr(context.Context, "call_function", noting)
            agent.train(unroll, 0.0)
        return agent

    first = trained(0)
    state = fakes.variables_of(first)
    other, same = trained(1), trained(0)
    assert called == called[:2] * 3  # The statistics, and the gradient steps.
    fakes.assert_same(fakes.variables_of(first), state)
    fakes.assert_same(fakes.variables_of(same), state)
    assert not np.array_equal(fakes.variables_of(other)[0], state[0])

    references = [weakref.ref(part) for part in (first, first.replay, other, other.replay)]
    del first, other
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


CHOICE, FORCE = BoundedArraySpec((), np.int32, 0, 2), BoundedArraySpec((1,), np.float32, -1, 1)


@pytest.mark.parametrize(
    ("spec", "takers"),
    [
        (CHOICE, {"DQN", "PPO"}),
        (FORCE, {"SAC", "PPO"}),
        ({"gear": CHOICE, "force": FORCE}, {"PPO"}),
        (ArraySpec((1,), np.float32), {"PPO"}),
        (BoundedArraySpec((1,), np.float32, 0, np.inf), {"PPO"}),
        (ArraySpec((), np.int32), set()),
        (BoundedArraySpec((2,), np.int32, 0, 10**7), set()),
        (ArraySpec((), "U4"), set()),
    ],
)
def test_a_refusal_recommends_exactly_the_agents_that_take_the_action(spec, takers):
    for name, agent in AGENTS.items():
        make = functools.partial(agent, ts.time_step_spec(FORCE), spec)
        if name in takers:
            make()
            continue
        with pytest.raises((ValueError, TypeError)) as raised:
            make()
        assert set(re.findall("PPO|DQN|SAC", str(raised.value))) - {name} == takers
