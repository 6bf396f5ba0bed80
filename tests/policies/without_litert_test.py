"""LiteRT is not installed where it has no wheel."""

import sys

import keras

from drivetrain.environments import suite_gymnasium
from drivetrain.policies.keras_policy import KerasPolicy


def test_a_policy_acts_through_tensorflow(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    env = suite_gymnasium.load("CartPole-v1", seed=0)
    bias = keras.initializers.Constant([0, 99])
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, bias_initializer=bias)])
    policy = KerasPolicy(env.time_step_spec(), env.action_spec(), model, seed=0)
    assert policy.action(env.reset()).action == 1
    assert "takes its slower path" in caplog.text
