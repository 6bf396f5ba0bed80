import subprocess
import sys

import gin
import numpy as np
import pytest
from hypothesis import given, strategies as st

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.observers.episode_collector import EpisodeCollector
from drivetrain.specs import nest
from drivetrain.trajectories.episode_batch import EpisodeBatch
from tests.fakes import (
    CountingPolicy,
    Episodes,
    GymCounter,
    assert_same,
    lasting,
    unroll,
    zero_policy,
)


class Reporting(Episodes):
    """Its info is its observation, on the step with reward 5 alone."""

    def get_info(self):
        step = self.current_time_step()
        return {"k": step.observation, "deep": {"j": 0.5}} if step.reward == 5 else {}


def advance(env, collector, length, infos=False):
    driver = PyDriver(env, zero_policy(), [collector], None, [collector.observe_info] * infos)
    try:
        time_step = env.current_time_step()
    except ValueError:  # It has not been reset yet.
        time_step = env.reset()
    driver.unroll(time_step, (), length)


def rewards(collector):
    return [episode.rewards.tolist() for episode in collector.result()]


@pytest.mark.parametrize("slot", ["observers", "transition_observers"])
def test_two_rows_give_two_stored_episodes_when_the_run_stops_on_last(slot):
    env = BatchedPyEnvironment([Episodes([1, 2]), Episodes([7, 8, 9], truncated=True)])
    collector = EpisodeCollector()
    slots = {"observers": [], slot: [collector]}
    driver = PyDriver(env, CountingPolicy(), **slots, max_episodes=2, end_episode_on_boundary=False)
    driver.run(env.reset())
    assert rewards(collector) == [[1, 2], [7, 8, 9]]
    assert collector.result().last_observations.tolist() == [2, 3]
    assert collector.result().terminated.tolist() == [True, False]
    assert collector.result().agent_infos.tolist() == [0, 2, 0, 2, 4]


@given(st.lists(st.integers(1, 4), min_size=1), st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_runs_with_restores_between_equal_one_unroll(lengths, runs):
    env, collector = lasting(*lengths), EpisodeCollector()
    for length in runs:
        advance(env, collector, length)
        state, collector = collector.get_state(), EpisodeCollector()
        collector.set_state(state)
    expected = EpisodeBatch.from_trajectory(unroll(lasting(*lengths), zero_policy(), sum(runs)))
    assert_same(collector.result().as_dict(), expected.as_dict())


def test_an_episode_with_an_unseen_start_or_an_abandoned_end_is_dropped():
    env, collector = Episodes([1, 2], [3, 4], [5, 6]), EpisodeCollector()
    advance(env, EpisodeCollector(), 1)
    advance(env, collector, 3)
    env.reset()
    advance(env, collector, 2)
    assert rewards(collector) == [[5, 6]]


def test_reset_keeps_the_episode_in_progress():
    env, collector = Episodes([1], [3, 4]), EpisodeCollector()
    advance(env, collector, 3)
    collector.reset()
    assert rewards(collector) == []
    advance(env, collector, 1)
    assert rewards(collector) == [[3, 4]]


def test_gin_bounds_the_buffer():
    gin.parse_config("drivetrain.EpisodeCollector.buffer_size = 2")
    collector = EpisodeCollector()
    assert rewards(collector) == []
    advance(Episodes([1], [2], [3]), collector, 6)
    assert rewards(collector) == [[2], [3]]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("pause", [1, 4, 5])
def test_sparse_infos_stay_with_their_steps_through_a_restore(batched, pause):
    env = Reporting([1, 1], [1, 5, 1])
    env = BatchedPyEnvironment([Reporting([5] * 9), env]) if batched else env
    before, after = EpisodeCollector(env_infos=True), EpisodeCollector(env_infos=True)
    advance(env, before, pause, infos=True)
    state = before.get_state()
    assert all(leaf.dtype != object for leaf in nest.flatten(state))
    after.set_state(state)
    advance(env, after, 6 - pause, infos=True)
    had = np.array([False, False, False, True, False])
    expected = {
        "k": np.int32(102) * had,
        "_k": had,
        "deep": {"j": 0.5 * had, "_j": had},
        "_deep": had,
    }
    assert_same(after.result().env_infos, expected)


def test_gymnasium_arrays_that_change_in_place_are_kept_as_they_were():
    collector = EpisodeCollector(env_infos=True)
    advance(suite_gymnasium.wrap(GymCounter(3)), collector, 5, infos=True)
    assert collector.result().observations.tolist() == [[0], [1], [2]]
    assert collector.result().env_infos["count"].tolist() == [[1], [2], [3]]


@pytest.mark.parametrize("wanted", [False, True])
def test_half_wired_infos_are_explained(wanted):
    with pytest.raises(ValueError, match=r"info_observers=\[collector.observe_info\]"):
        advance(lasting(3), EpisodeCollector(env_infos=wanted), 2, infos=not wanted)


def test_it_loads_without_tensorflow():
    code = (
        "import sys, drivetrain.observers.episode_collector; sys.exit('tensorflow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
