import dm_env
import gymnasium
import numpy as np
import pytest

from drivetrain.environments import suite_dm_env, suite_gymnasium
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.checker import check_environment
from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.environments.wrappers import OneHotObservationWrapper, TimeLimit
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts
from tests import fakes


class Sound(PyEnvironment):
    """Three steps of noise. `spoil` changes the second step of each episode."""

    def __init__(self, spoil=lambda time_step: time_step):
        self._spoil = spoil
        self.rng = np.random.default_rng()

    def observation_spec(self):
        return {"x": BoundedArraySpec((2,), np.float32, 0, 1)}

    def action_spec(self):
        return BoundedArraySpec((), np.int32, 0, 1)

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def observe(self):
        return {"x": self.rng.random(2, np.float32)}

    def _reset(self):
        self._time = 0
        return ts.restart(self.observe())

    def _step(self, action):
        self._time += 1
        time_step = (ts.termination if self._time >= 3 else ts.transition)(self.observe(), 1.0)
        return self._spoil(time_step) if self._time == 2 else time_step


class ReusesItsArray(Sound):
    buffer = np.zeros(2, np.float32)

    def observe(self):
        return {"x": self.rng.random(2, np.float32, out=self.buffer)}


class IgnoresItsSeed(Sound):
    def seed(self, seed):
        pass


class HasNoSeed(Sound):
    seed = PyEnvironment.seed


class RewardsItsReset(Sound):
    def _reset(self):
        return super()._reset()._replace(reward=1.0)


class NeverRestarts(Sound):
    _handle_auto_reset = False


class UnseededGym(fakes.GymCounter):
    def step(self, action):
        return np.random.default_rng().random(1, np.float32), 0.0, False, False, {}


class ReusingDmEnv(dm_env.Environment):
    def observation_spec(self):
        return dm_env.specs.Array((1,), np.float32)

    def action_spec(self):
        return dm_env.specs.DiscreteArray(2)

    def reset(self):
        self._position = np.zeros(1, np.float32)
        return dm_env.restart(self._position)

    def step(self, action):
        self._position += 1
        return dm_env.transition(0.0, self._position)


class OverdiscountingDmEnv(ReusingDmEnv):
    def step(self, action):
        return dm_env.transition(0.0, self._position, discount=1.5)


class Dice(Sound):
    def observation_spec(self):
        return BoundedArraySpec((2,), np.int64, 0, 5)

    def observe(self):
        return self.rng.integers(6, size=2)


def changing(**fields):
    return lambda: Sound(lambda time_step: time_step._replace(**fields))


@pytest.mark.parametrize(
    "build",
    [
        Sound,
        lambda: TimeLimit(Sound(), 2),
        lambda: OneHotObservationWrapper(Dice()),
        lambda: pytest.importorskip("envpool").make_gymnasium("CartPole-v1", num_envs=2),
        lambda: gymnasium.make("Blackjack-v1"),
        lambda: gymnasium.make_vec("CartPole-v1", 3, vectorization_mode="sync"),
        lambda: suite_gymnasium.load("Pendulum-v1", batch_size=2),
    ],
)
def test_sound_environments_pass(build):
    assert check_environment(build(), num_steps=100) == []


@pytest.mark.parametrize(
    ("build", "kind", "finding"),
    [
        (changing(observation={"x": np.zeros(3, "f")}), "spec", "expected shape (2,)"),
        (changing(observation={"y": np.zeros(2, "f")}), "spec", "a dict with keys ['x']"),
        (changing(observation={"x": np.zeros(2)}), "spec", "observation['x'] is float64"),
        (changing(observation={"x": np.float32([0, 7])}), "spec", "At step 2, observation['x']"),
        (changing(reward=None), "spec", "reward"),
        (changing(observation={"x": np.float32([0, np.nan])}), "non-finite", "holds nan"),
        (changing(reward=np.inf), "non-finite", "reward"),
        (changing(step_type=ts.StepType.FIRST, reward=0.0), "protocol", "FIRST after LAST"),
        (changing(discount=1.5), "protocol", "the discount is 1.5"),
        (RewardsItsReset, "protocol", "FIRST has reward 1.0"),
        (NeverRestarts, "protocol", "At step 4"),
        (ReusesItsArray, "reused array", "observation['x']"),
        (lambda: TimeLimit(ReusesItsArray(), 2), "reused array", "observation['x']"),
        (fakes.GymCounter, "reused array", "observation"),
        (lambda: suite_gymnasium.wrap(fakes.GymCounter()), "reused array", "observation"),
        (
            lambda: gymnasium.wrappers.TimeLimit(fakes.GymCounter(), 5),
            "reused array",
            "observation",
        ),
        (lambda: gymnasium.vector.SyncVectorEnv([fakes.GymCounter] * 2), "reused array", "observ"),
        (ReusingDmEnv, "reused array", "observation"),
        (lambda: suite_dm_env.wrap(ReusingDmEnv()), "reused array", "observation"),
        (lambda: BatchedPyEnvironment([Sound(), ReusesItsArray()]), "reused array", "['x']"),
        (OverdiscountingDmEnv, "protocol", "got 1.5"),
        (IgnoresItsSeed, "seed", "the same seed"),
        (HasNoSeed, "seed", "no seed()"),
        (UnseededGym, "seed", "At step 1"),
        (lambda: Sound(lambda _: 1 / 0), "exception", "ZeroDivisionError"),
    ],
)
def test_each_kind_of_break_is_found(build, kind, finding):
    (problem,) = check_environment(build(), num_steps=20)
    assert problem.kind == kind
    assert finding in problem.finding
    assert f"Fix: {problem.fix}" in str(problem)


def test_the_environment_is_left_unwatched():
    env = Sound()
    check_environment(env, num_steps=1)
    assert not {"_step", "_reset"} & set(vars(env))


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize(("base", "kinds"), [(Sound, []), (IgnoresItsSeed, ["seed"])])
def test_text_is_compared_by_its_value(base, kinds, shape):
    class Talks(base):
        def observation_spec(self):
            return ArraySpec(shape, object)

        def observe(self):
            return np.full(shape, f"room {self.rng.random()}", object)

    assert [problem.kind for problem in check_environment(Talks(), num_steps=8)] == kinds
