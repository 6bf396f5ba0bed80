"""Any stack of wrappers around a batch equals the batch of that stack around each environment."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from drivetrain._runtime import randomness
from drivetrain.environments import wrappers
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.specs import array_spec, nest
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories.time_step import TimeStep
from tests.fakes import F, L, M, assert_same


class Crash(Exception):
    pass


class Restless(PyEnvironment):
    """Draws everything at random, so that one step or reset too many changes all that follows."""

    def __init__(self, seed, crashes):
        self._generator, self._crashes = np.random.default_rng(seed), crashes
        self._info = {}

    def observation_spec(self):
        return {
            "cell": BoundedArraySpec((), np.int32, 1, 3),
            "push": ArraySpec((2,), np.float32),
        }

    def action_spec(self):
        return {
            "gear": BoundedArraySpec((), np.int32, 0, 2),
            "push": BoundedArraySpec((2,), np.float32, [0, -3], [1, 5]),
        }

    def _draw(self, step_type, discount, push):
        random = self._generator.random
        offers = {
            "cost": random(),
            "hit": bool(random() < 0.5),
            "word": "text",
            "parts": {"arm": random(2)},
            "contacts": np.ones(self._generator.integers(1, 3)),
        }
        self._info = {key: value for key, value in offers.items() if random() < 0.6}
        observation = {"cell": self._generator.integers(1, 4), "push": push}
        return TimeStep(step_type, random(), discount, observation)

    def _reset(self):
        return self._draw(F, 1, np.zeros(2))

    def _step(self, action):
        luck = self._generator.random()
        if self._crashes and luck > 0.9:
            raise Crash
        step_type, discount = (L, luck // 0.08) if luck < 0.16 else (M, 0.5 + luck / 2)
        return self._draw(step_type, discount, action["push"] + action["gear"])

    def get_info(self):
        return self._info

    def get_state(self):
        return randomness.get_generator_state(self._generator), self._info

    def set_state(self, state):
        randomness.set_generator_state(self._generator, state[0])
        self._info = state[1]


def is_lucky(time_step, info):
    return time_step.reward > 0.9 or info.get("cost", 0) > 0.9


def one_hot(env):
    specs = nest.flatten(env.observation_spec())
    has_integers = any(array_spec.is_bounded(s) and s.dtype.kind == "i" for s in specs)
    return wrappers.OneHotObservationWrapper(env) if has_integers else env


def info_to_observation(env):
    spec = env.observation_spec()
    if isinstance(spec, dict) and "cost" in spec:
        return env
    return wrappers.InfoToObservationWrapper(env, {"cost": -1.0, "hit": True})


LAYERS = {
    "base": wrappers.PyEnvironmentBaseWrapper,
    "limit 1": lambda env: wrappers.TimeLimit(env, 1),
    "limit 3": lambda env: wrappers.TimeLimit(env, 3),
    "repeat": lambda env: wrappers.ActionRepeat(env, 2),
    "episode": lambda env: wrappers.EpisodeWrapper(env, 4),
    "episode with repeat": lambda env: wrappers.EpisodeWrapper(env, 5, 3),
    "clip": wrappers.ActionClipWrapper,
    "rescale": wrappers.ActionRescaleWrapper,
    "flat action": lambda env: wrappers.FlattenActionWrapper(env, np.float32),
    "flat observation": wrappers.FlattenObservationsWrapper,
    "one-hot": one_hot,
    "info": info_to_observation,
    "history": lambda env: wrappers.HistoryWrapper(env, 2, include_actions=True),
    "tiled history": lambda env: wrappers.HistoryWrapper(env, 3, tile_first_step_obs=True),
    "success": lambda env: wrappers.EndOnSuccessWrapper(env, is_lucky),
    "exception": lambda env: wrappers.EndOnExceptionWrapper(env, Crash, reward=-7),
}
STACKS = st.lists(st.sampled_from(list(LAYERS)), min_size=1, max_size=4)


def build(stack, seed, rows):
    """The stack around a batch, and the batch of stacks."""

    def wrap(env):
        for name in stack:
            env = LAYERS[name](env)
        return env

    def envs():
        return [Restless(seed + row, "exception" in stack) for row in range(rows)]

    return wrap(BatchedPyEnvironment(envs())), BatchedPyEnvironment([wrap(env) for env in envs()])


def assert_same_info(actual, expected):
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_same_info(actual[key], value)
        elif np.asarray(value).dtype == object:
            assert_same(list(actual[key]), list(value))
        else:
            assert_same(actual[key], value)


def play_alike(one, other, seed, moves):
    """Makes the same random calls on two batches that have been reset."""
    generator, outer = np.random.default_rng(seed), (one.batch_size,)
    spec = array_spec.add_outer_dims_nest(one.time_step_spec(), outer)
    for _ in range(moves):
        action = array_spec.sample_spec_nest(one.action_spec(), generator, outer)
        rows = generator.random(outer) < 0.5
        calls = [("step", action)] * 6 + [("step_rows", action, rows)] * 3 + [("reset_rows", rows)]
        method, *arguments = calls[generator.integers(len(calls))]
        time_step = getattr(one, method)(*arguments)
        assert_same(time_step, getattr(other, method)(*arguments))
        assert_same(one.current_time_step(), time_step)
        assert_same_info(one.get_info(), other.get_info())
        assert array_spec.check_arrays_nest(time_step, spec)


def check_stack(stack, seed, rows, moves):
    around_batch, batch_of_stacks = build(stack, seed, rows)
    assert around_batch.time_step_spec() == batch_of_stacks.time_step_spec()
    assert_same(around_batch.reset(), batch_of_stacks.reset())
    play_alike(around_batch, batch_of_stacks, seed, moves)


@pytest.mark.parametrize("name", LAYERS)
def test_each_wrapper_around_a_batch_equals_the_batch_of_wrappers(name):
    check_stack([name], seed=0, rows=3, moves=60)


@settings(max_examples=60)
@given(STACKS, st.integers(0, 1000), st.integers(1, 4))
def test_a_stack_around_a_batch_equals_the_batch_of_stacks(stack, seed, rows):
    check_stack(stack, seed, rows, moves=20)


@settings(max_examples=25)
@given(STACKS, st.integers(0, 1000), st.integers(0, 8))
def test_a_snapshot_continues_exactly_in_another_stack(stack, seed, moves):
    originals, copies = build(stack, seed, 2), build(stack, seed + 50, 2)
    assert_same(*[env.reset() for env in originals])
    play_alike(*originals, seed, moves)
    for original, copy in zip(originals, copies, strict=True):
        copy.restore(pickle.loads(pickle.dumps(original.snapshot())))
        play_alike(original, copy, seed, 8)


@pytest.mark.parametrize("name", LAYERS)
def test_a_wrapper_in_use_can_be_pickled(name):
    env = LAYERS[name](Restless(0, crashes=False))
    action = array_spec.zeros_nest(env.action_spec())
    env.reset()
    env.step(action)
    copy = pickle.loads(pickle.dumps(env))
    assert_same([copy.step(action) for _ in range(5)], [env.step(action) for _ in range(5)])
