import warnings

import pytest

from drivetrain import LinearSchedule, PPOAgent, load
from drivetrain.jobs._loop.plan import Plan

PLAN = Plan(steps=100, schedule_steps=100, eval_interval=20, log_interval=1)


def agent_with(rate):
    env = load("CartPole-v1")
    return PPOAgent(env.time_step_spec(), env.action_spec(), learning_rate=rate, anneal=False)


def test_a_run_that_is_extended_at_a_fallen_learning_rate_says_so():
    agent = agent_with(LinearSchedule(1e-3, 1e-5))
    with pytest.warns(
        UserWarning, match="step 100 the learning rate stays at 1e-05.*schedule_steps"
    ):
        PLAN.continued(200, None, 100, agent)
    with warnings.catch_warnings(action="error"):
        assert PLAN.continued(200, 200, 100, agent).schedule_steps == 200
        assert PLAN.continued(200, None, 100, agent_with(1e-3)).steps == 200
