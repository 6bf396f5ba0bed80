import os
import subprocess
import sys
import types

import gin
import numpy as np
import pytest

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium
from drivetrain.observers.py_metrics import EnvironmentSteps
from drivetrain.policies.py_policy import PyPolicy
from drivetrain.specs.array_spec import ArraySpec
from drivetrain.specs.conform import SpecError
from drivetrain.trajectories.policy_step import PolicyStep
from tests import fakes
from tests.fakes import F, L, M


@pytest.mark.parametrize("runs", [1, 6])
def test_policy_state_restarts_row_by_row(runs):
    env, seen = fakes.batch_lasting(2, 3), []
    driver = PyDriver(env, fakes.CountingPolicy(), [seen.append], max_steps=9 if runs == 1 else 1)
    carried = env.reset(), ()
    for _ in range(runs):
        carried = driver.run(*carried)
    counts = np.transpose([step.action for step in seen])
    assert counts.tolist() == [[0, 1, 2, 0, 1, 2], [0, 1, 2, 3, 0, 1]]


def test_a_given_state_is_used_even_on_first():
    env = fakes.lasting(2)
    _, state = PyDriver(env, fakes.CountingPolicy(), [], max_episodes=1).run(env.reset(), 7)
    assert (env.actions, state) == ([7, 8], 0)


def test_a_boundary_is_seen_but_is_no_step():
    env, seen = fakes.lasting(2, 1), []
    PyDriver(env, fakes.zero_policy(), [], [seen.append], max_steps=3).run(env.reset())
    pairs = [(now.observation, then.observation, now.is_last()) for now, _, then in seen]
    assert pairs == [(0, 1, False), (1, 2, False), (2, 100, True), (100, 101, False)]


def test_a_batch_may_overshoot_the_step_budget():
    env, seen, steps = fakes.batch_lasting(9, 9, 9, 9), [], EnvironmentSteps()
    PyDriver(env, fakes.zero_policy(), [seen.append, steps], max_steps=6).run(env.reset())
    assert (len(seen), steps.result()) == (2, 8)


@pytest.mark.parametrize(("on_boundary", "expected"), [(True, F), (False, L)])
def test_where_an_episode_budget_stops(on_boundary, expected):
    env = fakes.lasting(2)
    driver = PyDriver(env, fakes.zero_policy(), [], None, None, None, 1, on_boundary)
    assert driver.run(env.reset())[0].step_type == expected


def test_observers_are_called_in_order_with_what_they_ask_for():
    env, calls = fakes.lasting(2), []

    def observer(name, **attributes):
        def observe(value):
            calls.append((name, type(value).__name__))

        vars(observe).update(attributes)
        return observe

    listed = [observer("c"), observer("e", observes="infos"), observer("b", observes="transitions")]
    driver = PyDriver(env, fakes.zero_policy(), listed, [observer("a")], [observer("d")], 1)
    driver.run(env.reset())
    kinds = ["Transition", "Transition", "Trajectory", "dict", "dict"]
    assert calls == list(zip("abcde", kinds, strict=True))


def test_an_environment_cannot_change_what_observers_got():
    env, seen, infos = suite_gymnasium.wrap(fakes.GymCounter()), [], []
    PyDriver(env, fakes.zero_policy(), [seen.append], None, [infos.append], 4).run(env.reset())
    assert [step.observation[0] for step in seen] == [0, 1, 2, 3]
    assert [info["count"][0] for info in infos] == [1, 2, 3, 4]


@pytest.mark.parametrize("declared", [(), fakes.INTEGER], ids=["no specs", "specs"])
def test_a_policy_cannot_change_what_observers_got(declared):
    reused = np.zeros(1, np.int32)

    def scribble(time_step, state):
        for field in (*time_step, state):
            field[...] = 77
        reused[:] += 1
        return PolicyStep(reused, reused, reused)

    env, given = fakes.batch_lasting(9), np.zeros(1, np.int32)
    policy = fakes.FunctionPolicy(scribble, policy_state_spec=declared, info_spec=declared)
    steps, _, _ = PyDriver(env, policy, []).unroll(env.reset(), given, 3)
    assert steps.trajectory.step_type.tolist() == [[F, M, M]]
    assert steps.trajectory.observation.tolist() == steps.policy_state.tolist() == [[0, 1, 2]]
    assert steps.trajectory.action.tolist() == steps.trajectory.policy_info.tolist() == [[1, 2, 3]]
    assert given[0] == 0


def test_a_policy_s_results_are_cast_to_their_specs():
    spec = ArraySpec((), np.float32)
    policy = fakes.FunctionPolicy(
        lambda *_: PolicyStep(1.0, 0.5, 2), policy_state_spec=spec, info_spec=spec
    )
    steps = fakes.unroll(fakes.lasting(9), policy, 2)
    fakes.assert_same(steps.trajectory.action, np.int32([[1, 1]]))
    fakes.assert_same(steps.trajectory.policy_info, np.float32([[2, 2]]))
    fakes.assert_same(steps.policy_state, np.float32([[0, 0.5]]))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (PolicyStep([0, 0.5], [0, 0]), "action in row 1: expected a value that fits int32, got 0."),
        (PolicyStep(0, [0, 0]), r"action: expected shape \(2,\), got shape \(\)"),
        (PolicyStep([0, 0], 0), r"policy_state: expected shape \(2,\), got shape \(\)"),
        (0, "expected a PolicyStep, got int"),
    ],
)
def test_a_policy_s_broken_result_is_named(result, message):
    policy = fakes.FunctionPolicy(lambda *_: result, policy_state_spec=fakes.INTEGER)
    with pytest.raises(SpecError, match=message):
        fakes.unroll(fakes.batch_lasting(9, 9), policy, 1)


@pytest.mark.parametrize("no_state", [(), None])
def test_a_policy_need_not_call_the_base_constructor(no_state):
    class Bare(PyPolicy):
        def __init__(self):
            pass

        def _action(self, time_step, policy_state):
            return PolicyStep([3, 4], no_state)

    env = fakes.batch_lasting(1, 3)
    PyDriver(env, Bare(), [], max_steps=5).run(env.reset())
    assert [row.actions for row in env.envs] == [[3, 3], [4, 4, 4]]


def test_an_environment_need_not_have_the_base_class():
    inner = fakes.lasting(2)
    names = "time_step_spec", "action_spec", "reset", "step"
    foreign = types.SimpleNamespace(**{name: getattr(inner, name) for name in names})
    expected = fakes.unroll(fakes.lasting(2), fakes.CountingPolicy(), 5)
    fakes.assert_same(fakes.unroll(foreign, fakes.CountingPolicy(), 5), expected)


def test_the_policy_is_refreshed_on_entering_run_and_unroll():
    env, policy, steps_before = fakes.lasting(9), fakes.zero_policy(), []
    policy.refresh = lambda: steps_before.append(len(env.actions))
    driver = PyDriver(env, policy, [], max_steps=2)
    driver.unroll(*driver.run(env.reset()), 3)
    assert steps_before == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"max_steps": None}, ValueError, "needs a budget"),
        ({"max_steps": -1}, ValueError, "max_steps must not be negative"),
        ({"observers": print}, TypeError, "in a list"),
        ({"observers": [3]}, TypeError, r"observers\[0\] must be callable"),
        ({"env": fakes.GymCounter()}, TypeError, "suite_gymnasium.wrap"),
        ({"policy": print}, TypeError, "Expected a PyPolicy"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    env = fakes.lasting(1)
    good = {"env": env, "policy": fakes.zero_policy(), "observers": [], "max_steps": 1}
    with pytest.raises(error, match=message):
        PyDriver(**good | arguments).run(env.reset())


def test_gin_bindings_reach_direct_calls():
    gin.parse_config(["drivetrain.PyDriver.max_steps = 6", "drivetrain.load.batch_size = 2"])
    env, seen = suite_gymnasium.load("CartPole-v1", seed=0), []
    PyDriver(env, fakes.zero_policy(), [seen.append]).run(env.reset())
    assert [step.reward.tolist() for step in seen] == [[1, 1]] * 3


def test_collecting_loads_no_tensorflow():
    script = """
import sys
from drivetrain.drivers import evaluation, py_driver
from drivetrain.environments import suite_gymnasium
from drivetrain.observers import py_metrics
from drivetrain.policies import random_py_policy, scripted_py_policy

env = suite_gymnasium.load("CartPole-v1", batch_size=2, seed=0)
policy = random_py_policy.RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
py_driver.PyDriver(env, policy, [py_metrics.AverageReturnMetric()]).unroll(env.reset(), (), 50)
evaluation.evaluate(env, policy, 2)
print(sorted({"tensorflow", "keras", "numpy"} & set(sys.modules)))
"""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert loaded.strip() == "['numpy']"
