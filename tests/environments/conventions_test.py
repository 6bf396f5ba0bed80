"""Every convention, and real packages that follow them, give the driver the same protocol."""

import functools

import dm_env
import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_dm_env, suite_gymnasium
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs import nest
from drivetrain.trajectories.policy_step import PolicyStep
from tests import fakes
from tests.fakes import F, L, M

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|precision lowered|DISPLAY)")


class Script:
    """Episodes 0→1→2 and 7→8 in turn, with three-value steps. It never resets by itself."""

    observation_space = action_space = gymnasium.spaces.Discrete(100)
    at = None

    def reset(self):
        self.at = 7 if self.at == 2 else 0
        return self.at

    def step(self, action):
        assert action == self.at, "The policy acted on another observation."
        assert self.at not in (2, 8), "A finished episode was stepped."
        self.at += 1
        return self.at, 1.0, self.at in (2, 8)


class FourValues(Script):
    def step(self, action):
        return *super().step(action), {}


class Current(Script, gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        return super().reset(), {}

    def step(self, action):
        return *super().step(action), False, {}


class Dm(Script, dm_env.Environment):
    def observation_spec(self):
        return dm_env.specs.DiscreteArray(100)

    action_spec = observation_spec

    def reset(self):
        return dm_env.restart(super().reset())

    def step(self, action):
        observation, reward, done = super().step(action)
        return (dm_env.termination if done else dm_env.transition)(reward, observation)


def vector(kind, mode):
    return suite_gymnasium.wrap(kind([Current], autoreset_mode=mode))


CONVENTIONS = {
    "three values": lambda: suite_gymnasium.wrap(Script()),
    "four values": lambda: suite_gymnasium.wrap(FourValues()),
    "gymnasium": lambda: suite_gymnasium.wrap(Current()),
    "dm_env": lambda: suite_dm_env.wrap(Dm()),
    "any vector": lambda: suite_gymnasium.wrap(
        gymnasium.vector.VectorWrapper(SyncVectorEnv([Current]))
    ),
    **{
        f"{name} {mode.name}": functools.partial(vector, kind, mode)
        for name, kind in [
            ("sync", SyncVectorEnv),
            ("async", functools.partial(AsyncVectorEnv, context="fork")),
        ]
        for mode in AutoresetMode
    },
}


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_an_episode_end_appears_only_as_a_boundary(convention):
    seen = []

    def observe(transition):
        before, _, after = transition
        seen.append((before.observation.item(), after.observation.item(), after.step_type.item()))

    policy = fakes.FunctionPolicy(lambda time_step, _: PolicyStep(time_step.observation))
    with CONVENTIONS[convention]() as env:
        PyDriver(env, policy, [], [observe], max_steps=3).run(env.reset())
    assert seen == [(0, 1, M), (1, 2, L), (2, 7, F), (7, 8, L)]


def drive(env, steps):
    """The actions of a random policy, and the time steps from the reset on."""
    transitions = []
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    first = env.reset()
    PyDriver(env, policy, [], [transitions.append], max_steps=steps).run(first)
    time_steps = [first, *(after for _, _, after in transitions)]
    assert any(np.any(step.is_first()) for step in time_steps[1:]), "No episode ended."
    return [step.action for _, step, _ in transitions], time_steps


def assert_equal_steps(time_steps, expected):
    for got, (step_type, reward, discount, observation) in zip(time_steps, expected, strict=True):
        fakes.assert_same(got[:3], (np.int32(step_type), np.float32(reward), np.float32(discount)))
        same = nest.map_structure(np.array_equal, got.observation, observation)
        assert all(nest.flatten(same))


def plain_dm_loop(env, actions):
    for action in [None, *actions]:
        step = env.reset() if action is None else env.step(action)
        reward, discount = (0, 1) if step.first() else (step.reward, step.discount)
        yield step.step_type, reward, discount, nest.copy(step.observation)


@pytest.mark.parametrize(
    "name",
    ["cartpole", "cartpole_swingup", "deep_sea", "memory_len", "discounting_chain", "bandit"],
)
def test_bsuite_equals_a_plain_loop(name):
    bsuite = pytest.importorskip("bsuite")
    actions, time_steps = drive(suite_dm_env.load_bsuite(f"{name}/1", seed=3), 1100)
    plain = bsuite.load_from_id(f"{name}/1")
    plain._rng = np.random.RandomState(3)  # Ids take no seed.
    assert_equal_steps(time_steps, plain_dm_loop(plain, actions))


def test_dm_control_equals_a_plain_loop():
    suite = pytest.importorskip("dm_control.suite")
    actions, time_steps = drive(suite_dm_env.load_dm_control("cartpole", "swingup", seed=3), 1010)
    plain = suite.load("cartpole", "swingup", task_kwargs={"random": 3})
    assert_equal_steps(time_steps, plain_dm_loop(plain, actions))


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1", "Hopper-v5"])
def test_gymnasium_equals_a_plain_loop(name):
    if name == "Hopper-v5":
        pytest.importorskip("mujoco")
    actions, time_steps = drive(suite_gymnasium.load(name, seed=3), 300)
    plain = gymnasium.make(name)
    expected = [(F, 0, 1, plain.reset(seed=3)[0])]
    for action in actions:
        if expected[-1][0] == L:
            expected.append((F, 0, 1, plain.reset()[0]))
        else:
            observation, reward, terminated, truncated, _ = plain.step(action)
            expected.append(
                (L if terminated or truncated else M, reward, not terminated, observation)
            )
    assert_equal_steps(time_steps, expected)


@pytest.mark.parametrize("source", ["envpool", "numpy"])
def test_vectorised_cartpole_equals_a_plain_loop(source):
    if source == "envpool":
        make = functools.partial(pytest.importorskip("envpool").make_gymnasium, seed=3)
    else:
        make = gymnasium.make_vec
    ours, plain = (make("CartPole-v1", num_envs=4, max_episode_steps=20) for _ in range(2))
    actions, time_steps = drive(suite_gymnasium.wrap(ours, seed=3), 600)
    observation, _ = plain.reset(seed=None if source == "envpool" else 3)
    expected = [(np.full(4, F), np.zeros(4), np.ones(4), observation)]
    for action in actions:
        observation, reward, terminated, truncated, _ = plain.step(action)
        step_type = np.select([expected[-1][0] == L, terminated | truncated], [F, L], M)
        has_fallen = abs(observation[:, 2]) > np.radians(12)  # EnvPool hides that at its limit.
        expected.append((step_type, reward, ~has_fallen, observation))
    assert_equal_steps(time_steps, expected)
