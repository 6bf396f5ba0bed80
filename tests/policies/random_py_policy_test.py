import numpy as np
import pytest

from drivetrain.policies.action_masks import MaskFromKey
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs.array_spec import BoundedArraySpec, add_outer_dims_nest, check_arrays_nest
from drivetrain.specs.conform import SpecError
from drivetrain.trajectories import time_step as ts
from tests import fakes

CHOICE = BoundedArraySpec((), np.int32, 5, 8)
NESTED = {"choice": CHOICE, "force": BoundedArraySpec((2,), np.float32, -1, 1)}


def masked(splitter):
    return RandomPyPolicy(None, CHOICE, seed=0, observation_and_action_constraint_splitter=splitter)


def actions(policy, count=20):
    return [policy.action(ts.restart(0)).action for _ in range(count)]


@pytest.mark.parametrize("outer", [(), (3,)])
def test_actions_fit_the_spec_and_the_batch(outer):
    step = RandomPyPolicy(None, NESTED, info_spec=CHOICE, seed=0).action(ts.restart(0, *outer))
    assert check_arrays_nest((step.action, step.info), add_outer_dims_nest((NESTED, CHOICE), outer))


def test_a_seed_fixes_the_stream():
    first, again, other = (actions(RandomPyPolicy(None, CHOICE, seed=seed)) for seed in (0, 0, 1))
    assert first == again != other


def test_a_saved_state_continues_the_stream():
    policy, other = (RandomPyPolicy(None, NESTED, seed=seed) for seed in (0, 1))
    actions(policy)
    other.set_state(policy.get_state())
    fakes.assert_same(actions(other), actions(policy))


def test_a_mask_gives_a_uniform_choice_among_allowed_actions():
    time_step = ts.restart({"action_mask": np.tile([1, 0, 1, 1], (3000, 1))}, 3000)
    chosen = masked(MaskFromKey()).action(time_step).action
    values, counts = np.unique(chosen, return_counts=True)
    fakes.assert_same(values, np.int32([5, 7, 8]))
    np.testing.assert_allclose(counts, 1000, rtol=0.1)


def test_a_splitter_cannot_change_the_observation():
    time_step = ts.restart({"mask": np.array([0, 1, 0, 0])})
    assert masked(lambda seen: (seen, seen.pop("mask"))).action(time_step).action == 6
    assert "mask" in time_step.observation


def test_an_empty_mask_is_refused_unless_the_episode_is_over():
    policy, observation = masked(MaskFromKey()), {"action_mask": np.array([[1] * 4, [0] * 4])}
    assert policy.action(ts.termination(observation, np.zeros(2))).action.shape == (2,)
    with pytest.raises(SpecError, match="action mask in row 1: expected at least one allowed"):
        policy.action(ts.restart(observation, 2))
