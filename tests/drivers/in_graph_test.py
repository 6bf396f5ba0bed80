"""`PyDriver` inside a `tf.function`, and every kind of policy in every driver."""

import os
import subprocess
import sys

import gymnasium
import keras
import numpy as np
import pytest
import tensorflow as tf

from drivetrain import (
    ArraySpec,
    BatchedPyEnvironment,
    DynamicStepDriver,
    KerasPolicy,
    PolicyStep,
    PyDriver,
    PyPolicy,
    PyTFEagerPolicy,
    RandomPyPolicy,
    RandomTFPolicy,
    TFDriver,
    TFKerasPolicy,
    TFPyEnvironment,
    TFUniformReplayBuffer,
    load,
    make_timestep_mask,
    wrap,
)
from drivetrain.eval import metric_utils
from drivetrain.metrics import py_metrics, tf_metrics


class Clock(gymnasium.Env):
    """Shows how many steps it has ever taken, ends an episode after 3, and pays the action."""

    observation_space = gymnasium.spaces.Box(0, 999, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    total = 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([self.total]), {}

    def step(self, action):
        self.time, self.total = self.time + 1, self.total + 1
        return np.float32([self.total]), float(action), self.time == 3, False, {}


class Counts(PyPolicy):
    """Its state counts the calls within an episode. It takes action 1 on the second."""

    def __init__(self, env):
        super().__init__(env.time_step_spec(), env.action_spec(), ArraySpec((), np.int32))

    def _action(self, time_step, state):
        return PolicyStep(np.int64(state == 1), state + 1)


def clocks(rows):
    return BatchedPyEnvironment([wrap(Clock()) for _ in range(rows)]) if rows else wrap(Clock())


@pytest.mark.parametrize("rows", [None, 2])
def test_each_call_collects_anew_with_static_shapes_and_observers_see_all(rows):
    env, seen = clocks(rows), []
    driver = PyDriver(env, Counts(env), [seen.append])

    @tf.function
    def collect(time_step, state):
        unroll, time_step, state = driver.unroll(time_step, state, 3)
        assert unroll.trajectory.observation.shape == (rows or 1, 3, 1)
        return unroll, make_timestep_mask(unroll.next_time_step), time_step, state

    position, results = (env.reset(), ()), []
    for _ in range(3):
        unroll, mask, *position = collect(*position)
        values = unroll.trajectory.observation[-1, :, 0], unroll.policy_state[-1], mask[-1]
        results.append([x.numpy().tolist() for x in values])
    assert results == [
        [[0, 1, 2], [0, 1, 2], [1, 1, 1]],
        [[3, 3, 4], [3, 0, 1], [0, 0, 0]],
        [[5, 6, 6], [2, 3, 0], [1, 0, 0]],
    ]
    assert len(seen) == 9


@pytest.mark.parametrize(
    ("resets", "step_types"), [(True, [0, 1] * 3), (False, [0, 1, 1, 2, 0, 1, 1])]
)
def test_a_reset_in_the_function_happens_on_each_call_and_a_constant_never_goes_stale(
    resets, step_types
):
    env, seen = clocks(None), []
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
    driver, first = PyDriver(env, policy, [seen.append], max_steps=2), tf.function(env.reset)()
    collect = tf.function(lambda: driver.run(env.reset() if resets else first))
    for _ in range(3):
        collect()
    assert [x.step_type for x in seen] == step_types
    assert [x.observation[0] for x in seen if not x.is_boundary()] == [0, 1, 2, 3, 4, 5]


def choosing(action):
    """A model whose bias picks the action."""
    bias = keras.initializers.Constant(np.eye(2)[action])
    layer = keras.layers.Dense(2, kernel_initializer="zeros", bias_initializer=bias)
    return keras.Sequential([keras.Input((1,)), layer])


@pytest.mark.parametrize("nested", [False, True])
def test_the_collection_keeps_its_place_among_ops_that_share_no_variable_with_it(nested):
    env, model = clocks(1), choosing(0)
    policy = KerasPolicy(env.time_step_spec(), env.action_spec(), model, greedy=True)
    buffer = TFUniformReplayBuffer(policy.trajectory_spec, 1)
    run = PyDriver(env, policy, [buffer.add_batch], max_steps=2).run
    run, time_step = tf.function(run) if nested else run, env.reset()
    time_step, _ = run(time_step)

    @tf.function
    def update_collect_and_read(time_step, bias):
        slow = tf.linalg.trace(tf.linalg.inv(tf.eye(600) + bias[0] / 1e9))
        model.layers[0].bias.assign(bias * slow)
        buffer.clear()
        return run(time_step)[0], buffer.gather_all()

    for action in 1, 0, 1:
        time_step, steps = update_collect_and_read(time_step, tf.one_hot(action, 2))
        assert set(steps.action.numpy().ravel().tolist()) == {action}


def collect_with_parts_that_are_graphs_themselves():
    env = clocks(1)
    policy, steps = RandomTFPolicy(*specs(env)), tf_metrics.EnvironmentSteps()
    buffer = TFUniformReplayBuffer(policy.trajectory_spec, 1)
    driver = PyDriver(env, policy, [steps, buffer.add_batch], max_steps=3)
    tf.function(driver.run)(env.reset())
    assert steps.result() == buffer.num_frames() == 3


def test_it_does_not_hang_when_tensorflow_has_one_thread():
    script = f"import {__name__} as t; t.collect_with_parts_that_are_graphs_themselves()"
    variables = os.environ | {"TF_NUM_INTEROP_THREADS": "1"}
    subprocess.run([sys.executable, "-c", script], env=variables, check=True, timeout=60)


def test_a_policy_that_does_not_declare_its_info_is_named():
    class Tells(Counts):
        def _action(self, time_step, state):
            return super()._action(time_step, state).replace(info={"note": 1.0})

    env = clocks(None)
    driver = PyDriver(env, Tells(env), [])
    with pytest.raises(tf.errors.OpError, match="an info_spec for all that it returns"):
        tf.function(lambda: driver.unroll(env.reset(), (), 2))()


POLICIES = {
    "python": (Counts, 1),
    "keras": (lambda env: KerasPolicy(*specs(env), choosing(1), greedy=True), 3),
    "tf_keras": (lambda env: TFKerasPolicy(*specs(env), choosing(1), greedy=True), 3),
    "eager": (lambda env: PyTFEagerPolicy(RandomTFPolicy(*specs(env), stationary_mask=[0, 1])), 3),
}


def specs(env):
    return env.time_step_spec(), env.action_spec()


@pytest.mark.parametrize("rows", [None, 2])
@pytest.mark.parametrize("kind", POLICIES)
def test_any_policy_works_in_any_driver_and_in_metric_utils(kind, rows):
    make, episode_return = POLICIES[kind]
    env, batch = clocks(rows), rows or 1
    policy, tf_env = make(env), TFPyEnvironment(env)
    for driver, own in (PyDriver, env), (TFDriver, tf_env):
        unroll = driver(own, policy, []).unroll(own.reset(), (), 8)[0]
        assert np.sum(unroll.trajectory.reward) == 2 * batch * episode_return
    in_graph, in_python = (
        tf_metrics.AverageReturnMetric(batch_size=batch),
        py_metrics.AverageReturnMetric(),
    )
    DynamicStepDriver(tf_env, policy, [in_graph], num_steps=6 * batch).run(tf_env.reset())
    assert in_graph.result() == episode_return
    expected = {"AverageReturn": episode_return}
    assert metric_utils.eager_compute([in_graph], tf_env, policy, 2) == expected
    assert metric_utils.compute([in_python], env, policy, 2) == expected


def test_two_drivers_of_one_keras_policy_sample_apart_and_its_seed_fixes_both():
    def actions():
        env = TFPyEnvironment(load("CartPole-v1", seed=0))
        model = keras.Sequential(
            [keras.Input((4,)), keras.layers.Dense(2, kernel_initializer="zeros")]
        )
        policy = KerasPolicy(*specs(env), model, seed=0)
        unrolls = [TFDriver(env, policy, []).unroll(env.reset(), (), 30)[0] for _ in range(2)]
        return [x.trajectory.action.numpy().tolist() for x in unrolls]

    first, second = actions()
    assert first != second
    assert actions() == [first, second]
