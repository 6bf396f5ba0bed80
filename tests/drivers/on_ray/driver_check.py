"""`RayDriver` on one local Ray, against `PyDriver` and values worked out by hand."""

import sys

import gin
import keras
import numpy as np
import pytest

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.drivers.ray_driver import RayBatch, RayDriver
from drivetrain.environments import suite_gymnasium
from drivetrain.environments.parallel_py_environment import WorkerError
from drivetrain.observers.py_metrics import EnvironmentSteps, NumberOfEpisodes
from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs import nest
from tests.drivers.on_ray.rows import counting, fragile, reporting
from tests.fakes import CountingPolicy, F, L, M, assert_same, zero_policy

pytestmark = pytest.mark.usefixtures("local_ray")


def cartpoles():
    return lambda rows, seed: suite_gymnasium.load("CartPole-v1", batch_size=rows, seed=seed)


def assert_close(actual, expected):
    assert nest.structure(actual) == nest.structure(expected)
    for ours, theirs in zip(nest.flatten(actual), nest.flatten(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


@pytest.mark.parametrize(("backend", "actors"), [("litert", 2), ("function", 1)])
def test_it_gives_py_drivers_data_as_the_weights_change(backend, actors):
    keras.utils.set_random_seed(0)
    observation, state = keras.Input((4,)), keras.Input((3,))
    hidden, (memory,) = keras.layers.GRUCell(3)(observation, [state])
    model = keras.Model([observation, state], [keras.layers.Dense(2)(hidden), memory])
    gin.bind_parameter("drivetrain.load.max_episode_steps", 9)
    with RayBatch(cartpoles(), 5, num_actors=actors, seed=7) as remote:
        runs = []
        for driver_class, env in [(RayDriver, remote), (PyDriver, cartpoles()(5, 7))]:
            specs = env.time_step_spec(), env.action_spec()
            policy = KerasPolicy(*specs, model, seed=1, backend=backend)
            seen, weights = [], model.get_weights()
            driver = driver_class(env, policy, [seen.append], [seen.append])
            first, *position = driver.unroll(env.reset(), (), 12)
            model.set_weights([-2 * weight for weight in weights])
            runs.append((first, driver.unroll(*position, 12), seen))
            model.set_weights(weights)
    assert runs[0][0].trajectory.is_boundary().any(axis=1).all()
    assert_close(*runs)


def test_actors_draw_apart_and_continue_exactly_from_a_state():
    with RayBatch(cartpoles(), 2) as env:
        driver = RayDriver(env, RandomPyPolicy, [])
        first, time_step, _ = driver.unroll(env.reset(), (), 30)
        assert (first.trajectory.action[0] != first.trajectory.action[1]).any()
        saved = env.get_state()
        expected = driver.unroll(time_step, (), 30)
        env.set_state(saved)
        assert_same(driver.unroll(env.current_time_step(), (), 30), expected)

        with pytest.raises(ValueError, match="of 1 actors with 2 rows, but here are 2 with 2"):
            env.set_state(saved | {"actors": saved["actors"][:1]})
        with pytest.raises(TypeError, match="a function that builds a policy"):
            RayDriver(env, zero_policy(), [])
        with pytest.raises(ValueError, match="policy_state needs 2 rows"):
            driver.unroll(time_step, np.zeros(3), 1)
        loaded = RayDriver(env, reporting(lambda: "tensorflow" in sys.modules), [])
        assert not loaded.unroll(env.reset(), (), 1)[0].trajectory.policy_info.any()
    with pytest.raises(ValueError, match="is closed"):
        env.reset()


@pytest.mark.parametrize(("order", "timeout"), [("die", None), ("hang", 3)])
def test_a_lost_actors_episodes_are_truncated_and_nothing_counts_twice(tmp_path, order, timeout):
    steps, episodes = EnvironmentSteps(), NumberOfEpisodes()
    with RayBatch(fragile(tmp_path), 4, timeout=timeout) as env:
        driver = RayDriver(env, counting, [steps, episodes])
        _, *position = driver.unroll(env.reset(), (), 2)  # The rows stand at L, M, L, M.
        (tmp_path / "3").write_text(order)
        with pytest.warns(UserWarning, match="actor of rows 2 to 3 was lost"):
            (trajectory, after, state), *_ = driver.unroll(*position, 4)
    assert env.restarts == 1
    assert after.step_type.tolist() == [[F, M, L, F], [L, F, M, M]] * 2
    assert after.observation[:2].tolist() == [[100, 101, 102, 200], [3, 100, 101, 102]]
    assert after.observation[2:].tolist() == [[0, 1, 2, 100], [2, 0, 1, 2]]
    assert (trajectory.reward[1, 0], trajectory.discount[1, 0]) == (1, 0)
    assert (trajectory.reward[3, 0], trajectory.discount[3, 0]) == (0, 1)
    assert state.tolist() == [[2, 0, 1, 2], [2, 3, 0, 1]] * 2
    assert (steps.result(), episodes.result()) == (8 + 10, 6)


def test_an_error_is_raised_and_endless_deaths_are_given_up_on(tmp_path):
    steps = EnvironmentSteps()
    with RayBatch(fragile(tmp_path), 4, max_restarts=1) as env:
        driver, start = RayDriver(env, counting, [steps]), env.reset()
        (tmp_path / "3").write_text("raise")
        with pytest.raises(KeyError, match=r"(?s)no such move.*rows 2 to 3"):
            driver.unroll(start, (), 2)
        with pytest.raises(ValueError, match=r"Call reset\(\)"):
            driver.unroll(start, (), 2)
        (tmp_path / "3").write_text("always die")
        with pytest.warns(UserWarning, match="lost"), pytest.raises(WorkerError, match="1 restart"):
            driver.unroll(env.reset(), (), 3)  # A replacement first steps its rows at the third.
    assert steps.result() == 0


def test_short_unrolls_reach_max_restarts_and_a_recovery_ends_the_count(tmp_path):
    with RayBatch(fragile(tmp_path), 4, max_restarts=1) as env:
        driver = RayDriver(env, counting, [])
        env.reset()

        def play_singly(order):
            (tmp_path / "3").write_text(order)
            for _ in range(3):
                driver.unroll(env.current_time_step(), (), 1)

        with pytest.warns(UserWarning, match="lost"):
            play_singly("die")
        with pytest.warns(UserWarning, match="lost"), pytest.raises(WorkerError, match="1 restart"):
            play_singly("always die")
    assert env.restarts == 2


def test_run_stops_where_py_driver_does(tmp_path):
    budgets = [{"max_steps": steps} for steps in (1, 4, 23, 600)]
    budgets += [{"max_episodes": 9}, {"max_episodes": 5, "end_episode_on_boundary": False}]
    budgets += [{"max_steps": 30, "max_episodes": 3}]
    load = fragile(tmp_path)
    with RayBatch(load, 2, num_actors=1) as remote:
        local = load(2, 0)
        for budget in budgets:
            there, here = [], []
            ours = RayDriver(remote, counting, [there.append], **budget).run(remote.reset())
            theirs = PyDriver(local, CountingPolicy(), [here.append], **budget).run(local.reset())
            assert_same((ours, there), (theirs, here))
        with pytest.raises(ValueError, match="needs a budget"):
            RayDriver(remote, counting, []).run(remote.reset())


def test_actors_that_find_no_room_say_so():
    with pytest.raises(WorkerError, match=r"did not start within 0\.1 s.*cpus_per_actor"):
        RayBatch(cartpoles(), 2, cpus_per_actor=10_000, start_timeout=0.1)


def test_a_batch_of_another_size_is_refused():
    load = cartpoles()
    with pytest.raises(ValueError, match="asked for 2 rows and got 3"):
        RayBatch(lambda rows, seed: load(3, seed), 2, num_actors=1)
