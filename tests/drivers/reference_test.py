"""The driver, the metrics and the mask against a reference that plays each row out in lists."""

import collections
import itertools
import math

import numpy as np
from hypothesis import given, settings, strategies as st

from drivetrain.drivers.evaluation import evaluate
from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.observers import py_metrics
from drivetrain.trajectories.masks import make_timestep_mask
from tests import fakes
from tests.fakes import F, L, M

Row = collections.namedtuple("Row", "episodes truncated")
Step = collections.namedtuple("Step", "type observation count next_type reward discount total")

rewards = st.lists(st.integers(-3, 3), min_size=1, max_size=5)
rows = st.builds(Row, st.lists(rewards, min_size=1, max_size=3), st.booleans())
batches = st.lists(rows, min_size=1, max_size=4)
budgets = st.tuples(st.none() | st.integers(1, 25), st.none() | st.integers(1, 5)).filter(any)


def build(batch, prefer_single):
    envs = [fakes.Episodes(*row.episodes, truncated=row.truncated) for row in batch]
    return envs[0] if prefer_single and len(envs) == 1 else BatchedPyEnvironment(envs)


def play(row):
    """Every step of a row, without end. `count` is the number of actions before it."""
    for episode, rewards in enumerate(itertools.cycle(row.episodes)):
        types = [F, *[M] * (len(rewards) - 1), L, F]
        for t, reward in enumerate([*rewards, 0]):
            discount = int(types[t + 1] != L or row.truncated)
            yield Step(types[t], 100 * episode + t, t, types[t + 1], reward, discount, sum(rewards))


def take_budget(stream, max_steps, max_episodes, on_boundary):
    taken, steps, episodes = [], 0, 0
    while steps < (max_steps or math.inf) and episodes < (max_episodes or math.inf):
        taken.append(next(stream))
        for step in taken[-1]:
            steps += step.type != L
            episodes += (step.type if on_boundary else step.next_type) == L
    return taken


def assert_steps(trajectory, steps):
    """`steps` is an array whose last axis holds the fields of `Step`."""
    step = Step(*np.moveaxis(steps, -1, 0))
    expected = *step[:3], 2 * step.count, step.next_type, step.reward, step.discount
    for actual, field in zip(trajectory, expected, strict=True):
        assert np.reshape(actual, field.shape).tolist() == field.tolist()


def naive_mask(next_types, allow_partial):
    return [
        float(kind != F and (allow_partial or L in next_types[time:]))
        for time, kind in enumerate(next_types)
    ]


@given(batches, st.booleans(), st.lists(st.tuples(budgets, st.booleans()), min_size=1, max_size=4))
def test_runs_and_metrics(batch, prefer_single, runs):
    env, stream = build(batch, prefer_single), zip(*map(play, batch), strict=True)
    metrics = [
        py_metrics.EnvironmentSteps(),
        py_metrics.NumberOfEpisodes(),
        py_metrics.AverageReturnMetric(buffer_size=math.inf),
        py_metrics.AverageEpisodeLengthMetric(buffer_size=math.inf),
    ]
    carried, seen, expected = (env.reset(), ()), [], []
    for budget, on_boundary in runs:
        observers = [seen.append, *metrics]
        driver = PyDriver(env, fakes.CountingPolicy(), observers, [], [], *budget, on_boundary)
        carried = driver.run(*carried)
        expected += take_budget(stream, *budget, on_boundary)
        assert len(seen) == len(expected)
    assert_steps(zip(*seen, strict=True), np.array(expected))
    assert np.ravel(carried[1]).tolist() == [step.count for step in next(stream)]

    real = [step for steps in expected for step in steps if step.type != L]
    ends = [(step.total, step.count + 1) for step in real if step.next_type == L]
    averages = np.mean(ends, axis=0) if ends else [np.nan, np.nan]
    results = [metric.result() for metric in metrics]
    np.testing.assert_allclose(results, [len(real), len(ends), *averages], rtol=1e-6)


@settings(max_examples=40)
@given(batches, st.booleans(), st.sampled_from([1, 3, 8]))
def test_unrolls_and_their_masks(batch, prefer_single, length):
    env, streams = build(batch, prefer_single), [play(row) for row in batch]
    driver = PyDriver(env, fakes.CountingPolicy(), [], max_steps=1)
    carried = env.reset(), ()
    for _ in range(3):
        unroll, *carried = driver.unroll(*carried, length)
        expected = [list(itertools.islice(stream, length)) for stream in streams]
        assert_steps(unroll.trajectory, np.array(expected))
        assert unroll.policy_state.tolist() == [[step.count for step in row] for row in expected]
        following = np.c_[unroll.trajectory.observation[:, 1:], np.ravel(carried[0].observation)]
        fakes.assert_same(unroll.next_time_step.observation, following)
        for partial in False, True:
            mask = [naive_mask([step.next_type for step in row], partial) for row in expected]
            fakes.assert_same(make_timestep_mask(unroll.next_time_step, partial), np.float32(mask))


@settings(max_examples=40)
@given(batches, st.booleans(), st.integers(1, 9))
def test_evaluation(batch, prefer_single, num_episodes):
    quotas = collections.Counter(episode % len(batch) for episode in range(num_episodes))
    expected = [
        rewards
        for index, row in enumerate(batch)
        for rewards in itertools.islice(itertools.cycle(row.episodes), quotas[index])
    ]
    result = evaluate(build(batch, prefer_single), fakes.CountingPolicy(), num_episodes)
    assert result.returns.tolist() == [sum(rewards) for rewards in expected]
    assert result.lengths.tolist() == [len(rewards) for rewards in expected]
