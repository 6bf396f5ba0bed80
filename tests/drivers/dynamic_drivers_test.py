import functools

import pytest
import tensorflow as tf

from drivetrain.drivers.dynamic_episode_driver import DynamicEpisodeDriver
from drivetrain.drivers.dynamic_step_driver import DynamicStepDriver
from drivetrain.drivers.tf_driver import TFDriver
from drivetrain.environments.tf_py_environment import TFPyEnvironment
from drivetrain.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tests.drivers.tf_driver_test import TFCountingPolicy, TFEpisodes
from tests.fakes import F, L, M, batch_lasting, lasting

GRAPH = functools.partial(tf.function, autograph=False)
ENVIRONMENTS = {
    "pure": lambda: TFEpisodes([[1, 1], [1, 1, 1]]),
    "bridged": lambda: TFPyEnvironment(batch_lasting(2, 3)),
}


@pytest.mark.parametrize("make", ENVIRONMENTS.values(), ids=ENVIRONMENTS)
@pytest.mark.parametrize("wrap", [lambda x: x, GRAPH], ids=["eager", "graph"])
def test_runs_start_the_environment_go_on_and_reset_each_rows_state(make, wrap):
    policy = TFCountingPolicy()
    replay = TFUniformReplayBuffer(policy.trajectory_spec, 2)
    run = wrap(DynamicStepDriver(make(), policy, [replay.add_batch], num_steps=5).run)
    _, state = run()
    run(policy_state=state)
    steps = replay.gather_all()
    assert steps.step_type.numpy().tolist() == [[F, M, L, F, M, L, F], [F, M, M, L, F, M, M]]
    assert steps.action.numpy().tolist() == [[0, 1, 2, 0, 1, 2, 0], [0, 1, 2, 3, 0, 1, 2]]


@pytest.mark.parametrize("dynamic", [True, False])
def test_runs_in_one_graph_keep_their_order_with_calls_into_python(dynamic):
    env, policy = TFPyEnvironment(lasting(7)), TFCountingPolicy()
    replay = TFUniformReplayBuffer(policy.trajectory_spec, 1)
    arguments = env, policy, [replay.add_batch], None, 2
    driver = (DynamicStepDriver if dynamic else TFDriver)(*arguments)

    @GRAPH
    def collect():
        env.reset()
        for _ in range(2):
            driver.run(env.current_time_step())
        return env.step([0]).observation[0]

    assert [int(collect()) for _ in range(10)] == list(range(5, 1000, 100))
    expected = [100 * episode + time for episode in range(10) for time in range(4)]
    assert replay.gather_all().observation[0].numpy().tolist() == expected


def test_eager_runs_take_python_observers_even_those_added_later():
    seen = []
    driver = DynamicEpisodeDriver(TFEpisodes([[1, 1]]), TFCountingPolicy(), None, [seen.append])
    driver.observers.append(seen.append)
    time_step, state = driver.run()
    assert (time_step.step_type[0], state[0]) == (F, 0)
    assert [int(x.step_type[0]) for x in seen[::2]] == [F, M, L]
    assert [int(x.action_step.state[0]) for x in seen[1::2]] == [1, 2, 3]


@pytest.mark.parametrize(
    ("arguments", "iterations"),
    [
        ({}, 6),
        ({"num_episodes": 1}, 3),
        ({"num_episodes": tf.constant(3)}, 9),
        ({"maximum_iterations": 4}, 4),
    ],
)
def test_a_run_may_have_a_budget_of_its_own(arguments, iterations):
    seen = []
    env = TFEpisodes([[1, 1]])
    DynamicEpisodeDriver(env, TFCountingPolicy(), [seen.append], num_episodes=2).run(**arguments)
    assert len(seen) == iterations


def test_a_variable_budget_is_read_on_each_run():
    budget, seen = tf.Variable(0), []
    driver = DynamicStepDriver(TFEpisodes([[1] * 5]), TFCountingPolicy(), [seen.append], [], budget)
    driver.run()
    budget.assign(2)
    driver.run()
    assert len(seen) == 2


def test_bad_arguments_are_named():
    env, policy = TFEpisodes([[1]]), TFCountingPolicy()
    for call, message in [
        (lambda: DynamicStepDriver(lasting(1), policy), "Wrap a Python environment"),
        (lambda: DynamicStepDriver(env, object()), "Expected a policy"),
        (lambda: DynamicStepDriver(env, policy, print), "in a list"),
        (lambda: DynamicStepDriver(env, policy, num_steps=-1), "num_steps must be"),
        (lambda: DynamicEpisodeDriver(env, policy).run(num_episodes="2"), "num_episodes must be"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
