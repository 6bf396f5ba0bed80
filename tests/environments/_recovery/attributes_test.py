"""A curriculum comes back wherever it is kept, though it leaves no trace in the saved episode."""

import functools
import random
import sys
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

from drivetrain.environments import suite_gymnasium
from drivetrain.environments._recovery.attributes import Attributes
from drivetrain.environments._recovery.resumable import ResumableEnvironment
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from tests.own_environments import Walk

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Curriculum:
    def __init__(self):
        self.steps = 0

    def advance(self, reward=0.0):
        self.steps += 1
        return self.steps // 50


SHARED = Curriculum()


class InModule(Walk):
    def pay(self):
        return SHARED.advance()


class Inherited(InModule):
    pass


class InComprehension(Walk):
    def pay(self):
        return sum(SHARED.advance() for _ in range(1))


class InStaticMethod(Walk):
    @staticmethod
    def pay():
        return SHARED.advance()


class InProperty(Walk):
    @property
    def level(self):
        return SHARED.advance()

    def pay(self):
        return self.level


class Teacher:
    def __call__(self, reward):
        return SHARED.advance()


class InSpace(Walk):
    def __init__(self):
        self.goals = gymnasium.spaces.Dict(goal=gymnasium.spaces.Discrete(99), seed=0)

    def pay(self):
        return self.goals.sample()["goal"]


class InBoundDraw(Walk):
    def __init__(self):
        self.pay = random.Random(0).random


class SimulatedInModule(InModule):
    def __init__(self):
        self.engine = threading.Lock()


class SimulatedInAttribute(Walk):
    def __init__(self):
        self.engine, self.curriculum = threading.Lock(), SHARED

    def pay(self):
        return self.curriculum.advance()


def in_helper():
    return TransformReward(Walk(), Teacher())


def in_bound_method():
    return TransformReward(Walk(), Curriculum().advance)


def in_partial():
    return TransformReward(Walk(), functools.partial(Curriculum.advance, Curriculum()))


def in_default():
    curriculum = Curriculum()
    return TransformReward(Walk(), lambda _, own=curriculum: own.advance())


def on_function():
    def level(reward):
        level.steps += 1
        return level.steps // 50

    level.steps = 0
    return TransformReward(Walk(), level)


def rewards(env, count):
    return [env.step(np.ones(2, np.int64)).reward.tolist() for _ in range(count)]


@pytest.mark.parametrize(
    "build",
    [
        *(Inherited, InComprehension, InStaticMethod, InProperty, InSpace, InBoundDraw),
        *(SimulatedInModule, SimulatedInAttribute),
        *(in_helper, in_bound_method, in_partial, in_default, on_function),
    ],
)
def test_it_goes_on_as_in_an_unbroken_run(build, monkeypatch):
    def as_in_a_new_process():
        monkeypatch.setattr(sys.modules[__name__], "SHARED", Curriculum())
        rows = [ResumableEnvironment(suite_gymnasium.wrap(build(), seed=x), x) for x in range(2)]
        return BatchedPyEnvironment(rows)

    original = as_in_a_new_process()
    rewards(original, 20)
    saved, expected = original.snapshot(), rewards(original, 60)
    restored = as_in_a_new_process()
    restored.restore(saved)
    assert rewards(restored, 60) == expected


@pytest.mark.parametrize("draw", [random.random, random.gauss, np.random.rand])
def test_the_global_generators_are_left_to_the_job(draw):
    env = Walk()
    env.draw = draw
    attributes = Attributes([env], [env])
    env.draw()
    assert not attributes.built.is_opaque
    assert attributes.get_state()["changes"] == {}


def test_a_dict_may_be_built_in_another_order_as_from_a_set_in_a_new_process():
    one, other = Walk(), Walk()
    one.wins, other.wins = {"easy": [], "hard": []}, {"hard": [], "easy": []}
    saved, restored = Attributes([one], [one]), Attributes([other], [other])
    one.wins["easy"].append(1)
    restored.set_state(saved.get_state())
    assert other.wins == {"easy": [1], "hard": []}
