import numpy as np
import pytest

from drivetrain.agents.dqn import DQNAgent
from drivetrain.agents.networks import Mlp
from drivetrain.agents.sac import SACAgent
from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium
from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.policies.action_masks import MaskFromKey
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts
from tests import fakes

SMALL = Mlp((16,), "tanh")
QUICK = {"seed": 0, "learning_starts": 8, "batch_size": 32, "replay_capacity": 1000}


def train(env, agent, updates, length=16):
    driver, position = PyDriver(env, agent.collect_policy, []), (env.reset(), ())
    for update in range(updates):
        unroll, *position = driver.unroll(*position, length)
        metrics = agent.train(unroll, update / updates)
    agent.policy.refresh()
    return metrics


class Treadmill(PyEnvironment):
    """One state and two-step episodes. Action 1 pays 1, 2 pays 0, and 3 is forbidden."""

    def __init__(self, ending):
        self._ending = ending
        self._seen = {"state": [1.0], "action_mask": [1, 1, 0]}

    def observation_spec(self):
        return {"state": ArraySpec((1,), np.float32), "action_mask": ArraySpec((3,), bool)}

    def action_spec(self):
        return BoundedArraySpec((), np.int32, 1, 3)

    def _reset(self):
        return ts.restart(self._seen)

    def _step(self, action):
        assert action != 3
        step = ts.transition if self.current_time_step().is_first() else self._ending
        return step(self._seen, float(action == 1))


@pytest.mark.parametrize(
    ("ending", "settings", "best_value"),
    [
        (ts.truncation, {}, 2),  # Q = 1 + γ Q: a time limit is no end.
        (ts.truncation, {"double": False, "priority_exponent": 0.6}, 2),
        (ts.truncation, {"gap_coefficient": 0.5}, 2),  # The best value stays, and the gap doubles.
        (ts.termination, {}, 4 / 3),  # Q = 1 + γ Q / 2: every other step is the end.
    ],
)
def test_dqn_finds_the_true_values_of_allowed_actions(ending, settings, best_value):
    env = Treadmill(ending)
    agent = DQNAgent(
        env.time_step_spec(),
        env.action_spec(),
        torso=SMALL,
        gamma=0.5,
        learning_rate=0.02,
        anneal=True,
        gradient_steps=32,
        target_update_period=8,
        final_epsilon=1.0,
        normalize_rewards=False,
        observation_and_action_constraint_splitter=MaskFromKey(),
        **QUICK | settings,
    )
    head_bias = agent.policy.actor.model.weights[-1]
    head_bias.assign([0, 0, 50])  # A forbidden action's value must not leak into targets.
    train(env, agent, 40)
    values = agent.policy.actor.model({"state": np.ones((1, 1), "f")}).numpy()[0]
    gap = 1 / (1 - settings.get("gap_coefficient", 0))
    assert values[:2] == pytest.approx([best_value, best_value - gap], abs=0.1)
    assert agent.policy.action(env.reset()).action == 1


def test_dqn_explores_at_the_rate_of_its_schedule():
    env = suite_gymnasium.load("CartPole-v1", seed=0)
    settings = {"torso": SMALL, "final_epsilon": 0.2, "exploration_fraction": 0.5, "seed": 0}
    agent = DQNAgent(env.time_step_spec(), env.action_spec(), **settings)
    unroll = fakes.unroll(env, agent.collect_policy, 2)
    crowd = ts.restart(np.ones((4000, 4), "f"), 4000)
    for progress, epsilon in [(0.25, 0.6), (0.9, 0.2)]:
        assert agent.train(unroll, progress) == {"epsilon": pytest.approx(epsilon)}
        agent.collect_policy.refresh()
        other = agent.collect_policy.action(crowd).action != agent.policy.action(crowd).action
        assert other.mean() == pytest.approx(epsilon / 2, abs=0.025)
    assert agent.collect_policy.backend == "litert"


class Aim(PyEnvironment):
    """One step, which pays most for the action (12, -100)."""

    def observation_spec(self):
        return ArraySpec((1,), np.float32)

    def action_spec(self):
        return BoundedArraySpec((2,), np.float64, [10, -200], [20, 200])

    def _reset(self):
        return ts.restart([1.0])

    def _step(self, action):
        return ts.termination([1.0], -np.sum(np.square((action - [12, -100]) / [5, 200])))


def sac(env, **settings):
    settings = {"actor_torso": SMALL, "critic_torso": SMALL, **QUICK, **settings}
    return SACAgent(env.time_step_spec(), env.action_spec(), **settings)


def test_sac_finds_the_best_action_in_any_units_and_the_target_entropy():
    raw = {"normalize_observations": False, "normalize_rewards": False, "initial_temperature": 1}
    agent = sac(Aim(), learning_rate=0.01, gradient_steps=50, **raw)
    metrics = train(Aim(), agent, 40)
    action = agent.policy.action(Aim().reset()).action
    assert (action - [12, -100]) / [5, 200] == pytest.approx([0, 0], abs=0.15)
    assert metrics["entropy"] == pytest.approx(-2, abs=0.5)


def dqn(env, **settings):
    return DQNAgent(env.time_step_spec(), env.action_spec(), torso=SMALL, **QUICK | settings)


@pytest.mark.parametrize(("build", "name"), [(dqn, "CartPole-v1"), (sac, "Pendulum-v1")])
def test_state_continues_training_exactly(build, name):
    def env():
        return suite_gymnasium.load(name, batch_size=2, seed=0)

    settings = {"gradient_steps": 3, "n_steps": 3, "priority_exponent": 0.5, "jit_compile": False}
    original, restored = build(env(), **settings), build(env(), **settings, seed=1)
    train(env(), original, 2)
    restored.set_state(original.get_state())
    assert train(env(), original, 2) == train(env(), restored, 2)
    nest.map_structure(np.testing.assert_array_equal, original.get_state(), restored.get_state())


def test_an_action_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="DQN needs one discrete action"):
        dqn(Aim())
    with pytest.raises(ValueError, match="SAC needs one bounded continuous action"):
        sac(Treadmill(ts.truncation))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_delayed_actor_learns_in_fewer_steps_than_its_critics(jit_compile):
    env, torso = (
        suite_gymnasium.load("Pendulum-v1", batch_size=2, seed=0),
        Mlp((8,), "relu", layer_norm=True),
    )
    settings = {"gradient_steps": 7, "learning_starts": 4, "batch_size": 8, "seed": 0}
    agent = SACAgent(
        env.time_step_spec(),
        env.action_spec(),
        actor_delay=3,
        critic_torso=torso,
        jit_compile=jit_compile,
        **settings,
    )
    agent.train(PyDriver(env, agent.collect_policy, []).unroll(env.reset(), (), 8)[0])
    state = agent.get_state()
    assert {name: int(x[0]) for name, x in state["optimizers"].items()} == {
        "critics": 7,
        "actor": 2,
    }
    assert [x.shape for x in state["networks"]["critics"][:4]] == [(4, 8), (8,), (8,), (8,)]
