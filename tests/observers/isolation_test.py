"""An observer that edits what it is given changes nothing for the others, or for the agent."""

import numpy as np
import pytest

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium
from drivetrain.observers.py_metrics import AverageReturnMetric
from drivetrain.observers.unroll_playback import play
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs import nest
from drivetrain.trajectories.policy_step import PolicyStep
from tests import fakes


def overwrite(step):
    for leaf in nest.flatten(step):
        if isinstance(leaf, np.ndarray):
            leaf[...] = 0


class OverwritingMetric(AverageReturnMetric):
    def __call__(self, trajectory):
        overwrite(trajectory)


def collected(observers=(), transition_observers=()):
    """All that later observers and an agent would see."""
    env = suite_gymnasium.load("CartPole-v1", batch_size=2, seed=0, max_episode_steps=3)
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    seen = []
    driver = PyDriver(env, policy, [*observers, seen.append], [*transition_observers, seen.append])
    return driver.unroll(env.reset(), (), 6), seen


@pytest.mark.parametrize(
    "first", [([overwrite], []), ([], [overwrite]), ([OverwritingMetric()], [])]
)
def test_edits_in_place_reach_nobody(first):
    fakes.assert_same(collected(*first), collected())


def test_nor_do_they_in_an_unroll_that_is_played():
    (unroll, *_), _ = collected()
    before, seen = nest.copy(unroll), []
    play(unroll, [overwrite, seen.append], [overwrite])
    fakes.assert_same(unroll, before)
    fakes.assert_same(nest.stack(seen, axis=1), before.trajectory)


def test_nor_does_an_edit_of_an_info():
    env, seen = suite_gymnasium.load("FrozenLake-v1", seed=0), []
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    PyDriver(env, policy, [], None, [dict.clear, seen.append], max_steps=1).run(env.reset())
    assert "prob" in seen[0]


def test_nor_does_a_key_that_is_taken_out():
    env, seen = fakes.lasting(3), []
    policy = fakes.FunctionPolicy(lambda step, state: PolicyStep(0, state, {"value": np.ones(2)}))
    observers = [lambda trajectory: trajectory.policy_info.clear(), seen.append]
    PyDriver(env, policy, observers, max_steps=1).run(env.reset())
    assert list(seen[0].policy_info) == ["value"]
