import gin
import numpy as np
import pytest

from drivetrain.drivers.evaluation import Evaluation, evaluate
from drivetrain.environments import suite_gymnasium
from drivetrain.specs.array_spec import ArraySpec
from drivetrain.trajectories import time_step as ts
from tests import fakes


def test_short_episodes_are_not_favoured():
    result = evaluate(fakes.batch_lasting(1, 10), fakes.zero_policy(), 10)
    assert result.returns.mean() == 5.5


def test_every_episode_counts_however_many_there_are():
    result = evaluate(fakes.Episodes(*[[0]] * 10, *[[1]] * 10), fakes.zero_policy(), 20)
    assert result.returns.mean() == 0.5


@pytest.mark.parametrize("lengths", [[3], [3, 1], [3, 1, 2], [3, 3, 1, 1, 2]])
def test_quotas_differ_by_at_most_one(lengths):
    result = evaluate(fakes.batch_lasting(3, 1, 2), fakes.zero_policy(), len(lengths))
    fakes.assert_same(result, Evaluation(np.float32(lengths), np.int64(lengths)))


def test_policy_state_lasts_through_each_episode():
    env = fakes.batch_lasting(1, 7)
    evaluate(env, fakes.CountingPolicy(), 4)
    assert env.envs[1].actions == [*range(7)] * 2


def test_vector_rewards_give_vector_returns():
    reward = np.array([1, -2])
    later = [build(0, reward, outer_dims=()) for build in (ts.transition, ts.termination)]
    env = fakes.Playback(ts.restart(0), *later, reward_spec=ArraySpec((2,), np.float32))
    fakes.assert_same(evaluate(env, fakes.zero_policy(), 1).returns, np.float32([[2, -4]]))


def test_bindings_meant_for_collection_change_nothing():
    seen = []
    for name in "observers", "transition_observers", "info_observers":
        gin.bind_parameter(f"drivetrain.PyDriver.{name}", [lambda value: seen.append(value)])
    gin.bind_parameter("drivetrain.PyDriver.max_steps", -1)
    gin.bind_parameter("drivetrain.PyDriver.max_episodes", -1)
    result = evaluate(fakes.lasting(2, 3), fakes.zero_policy(), 3)
    assert (result.lengths.tolist(), seen) == ([2, 3, 2], [])


@pytest.mark.parametrize("count", [0, -1, 2.5, None])
def test_the_number_of_episodes_must_be_a_positive_integer(count):
    with pytest.raises(ValueError, match="num_episodes must be an integer of at least 1"):
        evaluate(fakes.lasting(1), fakes.zero_policy(), count)


def test_a_gymnasium_environment_must_be_wrapped():
    env = fakes.GymCounter(length=2)
    with pytest.raises(TypeError, match=r"suite_gymnasium\.wrap"):
        evaluate(env, fakes.zero_policy(), 1)
    assert evaluate(suite_gymnasium.wrap(env), fakes.zero_policy(), 1).lengths.tolist() == [2]
