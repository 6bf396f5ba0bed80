"""PPO on the steps of an older policy."""

import numpy as np
import pytest

from drivetrain import PPOAgent, load
from tests import fakes


def first_step(lag, log_weight):
    """The metrics of one gradient step, on actions that are e^log_weight times likelier now."""
    env = load("CartPole-v1", batch_size=4, seed=0)
    specs = env.time_step_spec(), env.action_spec()
    agent = PPOAgent(*specs, seed=0, epochs=1, minibatch_size=999, lam=0, jit_compile=False)
    agent.policy_lag = lag
    unroll = fakes.unroll(env, agent.collect_policy, 30)
    unroll.trajectory.policy_info["log_probability"] -= np.float32(log_weight)
    return agent.train(unroll)


def test_steps_are_weighed_by_their_recorded_probabilities_and_not_clipped_for_the_lag():
    fresh = first_step(0, 0)
    assert first_step(1, 0) == pytest.approx(fresh, abs=1e-5)
    assert first_step(0, np.log(1.5))["clip_fraction"] == 1
    for weight, truncated in (1.5, 1.5), (5, 2):
        lagging = first_step(1, np.log(weight))
        assert lagging["clip_fraction"] == 0
        assert lagging["value_loss"] == pytest.approx(truncated**2 * fresh["value_loss"], 1e-4)


def test_a_ratio_beyond_float32_leaves_the_update_finite():
    assert np.isfinite([*first_step(0, 200).values()]).all()
