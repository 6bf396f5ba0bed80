import math

import numpy as np
import pytest

from drivetrain._runtime import checked_count
from drivetrain.agents.dqn import DQNAgent
from drivetrain.agents.networks import Mlp
from drivetrain.drivers.evaluation import evaluate
from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium


@pytest.mark.parametrize("value", [250_000, 2.5e5, np.int32(250_000), np.float32(2.5e5)])
def test_a_whole_number_of_any_type_becomes_an_int(value):
    count = checked_count("steps", value)
    assert (count, type(count)) == (250_000, int)


@pytest.mark.parametrize("value", [1.5, 0, 0.0, -1e3, math.inf, math.nan, True, "5", None, 2j])
def test_anything_else_is_refused_by_name(value):
    with pytest.raises(ValueError, match="steps must be an integer of at least 1"):
        checked_count("steps", value)


def test_a_huge_count_is_kept_exactly_or_meets_its_maximum():
    assert checked_count("steps", 10**400 + 1) == 10**400 + 1
    with pytest.raises(ValueError, match=r"at most 10, got 1,000\.$"):
        checked_count("steps", 1e3, maximum=10)


def test_whole_floats_serve_from_the_environment_to_the_update():
    env = suite_gymnasium.load("CartPole-v1", batch_size=2.0, max_episode_steps=5.0, seed=0)
    counts = {"n_steps": 2.0, "batch_size": 4.0, "gradient_steps": 2.0, "learning_starts": 1e1}
    specs = env.time_step_spec(), env.action_spec()
    agent = DQNAgent(*specs, torso=Mlp((4.0,)), replay_capacity=1e3, jit_compile=False, **counts)
    driver = PyDriver(env, agent.collect_policy, [])
    unroll, *_ = driver.unroll(env.reset(), (), 1e1)
    assert unroll.trajectory.action.shape == (2, 10)
    assert math.isfinite(agent.train(unroll, 0.0)["loss"])
    assert evaluate(env, agent.policy, 3.0).lengths.tolist() == [5, 5, 5]
