"""Relabelled goals come from later steps of the same episode."""

import itertools

import numpy as np
import pytest

from drivetrain import ArraySpec, Hindsight, ReplayBuffer
from drivetrain.specs import nest
from drivetrain.trajectories import TimeStep, Trajectory, Unroll

GOAL = ArraySpec((1,), np.float32)
SCALAR, TYPE = ArraySpec((), np.float32), ArraySpec((), np.int32)
SPEC = Trajectory(TYPE, {"achieved_goal": GOAL, "desired_goal": GOAL}, (), (), TYPE, SCALAR, SCALAR)


def distance(achieved, desired, info):
    return -abs(achieved - desired).sum(axis=-1)


def one_distance(achieved, desired, info):
    """Gives a batch one number, as code for a single goal would."""
    return -float(np.linalg.norm(achieved - desired))


def reached(achieved, desired, info):
    return bool((achieved == desired).all())


def filled(rows, capacity, goal=100, cost=0, final_discount=1):
    """Each row lists its episodes' achieved goals. A step pays minus its distance and `cost`."""
    steps = []
    for episodes in rows:
        steps.append(own := [])
        for episode in episodes:
            for time, (now, then) in enumerate(itertools.pairwise(episode)):
                is_last = time == len(episode) - 2
                discount = final_discount if is_last else 1
                own.append((time > 0, now, 1 + is_last, -abs(then - goal) - cost, discount, then))
    kind, now, next_kind, reward, discount, then = np.float32(steps).transpose(2, 0, 1)
    seen, led_to = (
        {"achieved_goal": x[..., None], "desired_goal": 0 * x[..., None] + goal}
        for x in (now, then)
    )
    buffer = ReplayBuffer(SPEC, capacity, seed=0)
    trajectory = Trajectory(kind, seen, (), (), next_kind, reward, discount)
    buffer.add_unroll(Unroll(trajectory, TimeStep(next_kind, reward, discount, led_to), ()))
    return buffer


def sampled(buffer, hindsight, **settings):
    """The distinct samples, as their start, goal, reward and discount."""
    start, _, end = buffer.sample_transitions(3000, hindsight=hindsight, **settings).data
    np.testing.assert_equal(start.observation["desired_goal"], end.observation["desired_goal"])
    columns = *(x[:, 0] for x in nest.flatten(start.observation)), end.reward, end.discount
    return set(zip(*(x.tolist() for x in columns), strict=True))


@pytest.mark.parametrize("earlier", range(7))
def test_a_step_gets_only_the_later_goals_of_its_episode_wherever_the_ring_wraps(earlier):
    first = [list(range(50, 52 + earlier))] * 2
    other = [list(range(20, 20 + 2 * earlier + 7))]
    buffer = filled([[*first, [0, 1, 2, 3], [7, 8]], other], capacity=12)
    before = buffer.get_state()["ring"]
    pairs = {(start, goal) for start, goal, *_ in sampled(buffer, Hindsight(distance, share=1))}
    assert {x for x in pairs if x[0] < 20} == {
        (0, 1),
        (0, 2),
        (0, 3),
        (1, 2),
        (1, 3),
        (2, 3),
        (7, 8),
    }
    last = other[0][-1]
    expected = {(x, y) for x in range(last - 6, last) for y in range(x + 1, last + 1)}
    assert {x for x in pairs if 20 <= x[0] < 50} == expected
    assert nest.equal(before, buffer.get_state()["ring"])


@pytest.mark.parametrize("reward", [distance, one_distance])
def test_all_rewards_of_an_n_step_return_use_one_goal_and_keep_their_other_terms(reward):
    buffer = filled([[[0, 1, 2, 3], [7, 8]]], capacity=9, cost=8)
    found = sampled(buffer, Hindsight(reward), n_steps=2, gamma=0.5)
    assert {x[1:] for x in found if x[0] == 1} == {
        (2, -8 - 0.5 * 9, 0.5),
        (3, -9 - 0.5 * 8, 0.5),
        (100, -106 - 0.5 * 105, 0.5),
    }


@pytest.mark.parametrize(("goal", "discount"), [(3, 1), (100, 0)])
def test_reaching_the_new_goal_terminates_and_reaching_the_old_one_does_not(goal, discount):
    """With the goal 100, the episode's end is a crash, which stays."""
    buffer = filled([[[0, 1, 2, 3]]], capacity=9, goal=goal, final_discount=0)
    found = sampled(buffer, Hindsight(distance, reached, share=1), n_steps=3)
    assert {x[1:] for x in found if x[0] == 0} == {(1, 0, 0), (2, -1, 0), (3, -3, 0)}

    def only_the_old_goal(achieved, desired, info):
        return reached(achieved, desired, info) and desired[0] == goal

    found = sampled(buffer, Hindsight(distance, only_the_old_goal, share=1), n_steps=3)
    assert {x[3] for x in found if x[:2] == (0, 1)} == {discount}


def test_rewards_are_clipped_after_they_are_relabelled():
    found = sampled(filled([[[0, 1, 5]]], 9), Hindsight(distance, share=1), clip_rewards=True)
    assert {x[:3] for x in found} == {(0, 1, 0), (0, 5, -1), (1, 5, 0)}


def test_a_reward_that_needs_the_info_is_explained():
    with pytest.raises(ValueError, match="reads 'force' from its info"):
        sampled(filled([[[0, 1]]], 9), Hindsight(lambda *goals: goals[2]["force"]))
