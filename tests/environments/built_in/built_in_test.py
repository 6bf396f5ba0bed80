import subprocess
import sys

import gin
import numpy as np
import pytest

from drivetrain.environments.built_in import BUILT_IN
from drivetrain.environments.checker import check_environment
from drivetrain.specs import nest
from drivetrain.specs.array_spec import check_arrays_nest, sample_spec_nest
from tests.fakes import assert_same

each = pytest.mark.parametrize("name", BUILT_IN)


def play(env, time_step, count=150):
    """The time steps, infos and pictures of random legal play, the same for the same states."""
    generator, record = np.random.default_rng(0), []
    for _ in range(count):
        action = sample_spec_nest(env.action_spec(), generator)
        has_mask = (
            isinstance(time_step.observation, dict) and "action_mask" in time_step.observation
        )
        if has_mask and not time_step.is_last():
            action = generator.choice(np.flatnonzero(time_step.observation["action_mask"]))
        time_step = env.step(action)
        record.append((time_step, env.get_info(), env.render("ansi")))
    return record


@each
def test_steps_match_the_specs_and_the_protocol(name):
    env = BUILT_IN[name](seed=0)
    steps = [env.reset()]
    steps += [step for step, _, _ in play(env, steps[0])]
    assert all(check_arrays_nest(step, env.time_step_spec()) for step in steps)
    ended = [step.is_last() for step in steps]
    assert any(ended)
    assert [step.is_first() for step in steps] == [True, *ended[:-1]]


@each
def test_a_seed_fixes_the_episodes_whatever_came_before(name):
    fresh, used, other = (BUILT_IN[name](seed=seed) for seed in (1, 2, 3))
    play(used, used.reset(), 3)
    used.seed(1)
    expected = play(fresh, fresh.reset())
    assert_same(play(used, used.reset()), expected)
    pictures = [picture for _, _, picture in play(other, other.reset())]
    assert (pictures == [picture for _, _, picture in expected]) == (name == "scripted")


@each
@pytest.mark.parametrize("played", [1, 2, 23, 60])
def test_a_snapshot_of_arrays_continues_exactly(name, played):
    env, other = BUILT_IN[name](seed=1), BUILT_IN[name](seed=2)
    play(env, env.reset(), played)
    snapshot, info = env.snapshot(), env.get_info()
    assert all(isinstance(leaf, np.ndarray | np.generic) for leaf in nest.flatten(snapshot))
    expected = play(env, env.current_time_step())
    other.restore(snapshot)
    assert other.get_info() == info
    assert_same(play(other, other.current_time_step()), expected)


@pytest.mark.parametrize("name", ["grid_world", "connect_four", "classification_bandit"])
@pytest.mark.parametrize("action", [-1, 7, 0.5, np.nan, None, [0, 1]])
def test_an_action_outside_the_spec_is_refused(name, action):
    env = BUILT_IN[name](seed=0)
    env.reset()
    before = env.get_state()
    with pytest.raises(ValueError, match="The action must be an integer from 0 to"):
        env.step(action)
    assert_same(env.get_state(), before)


def test_gin_binds_the_other_arguments():
    gin.parse_config("""
        drivetrain.GridWorld.layout = 'A.g'
        drivetrain.GridWorld.objects = {'g': {'reward': 2}}
        drivetrain.Firefighting.edges = [(0, 1)]
        drivetrain.ClassificationBandit.features = [[1, 2, 3]]
        drivetrain.ClassificationBandit.labels = [0]
        drivetrain.ScriptedEnvironment.script = 'ft'
    """)
    assert BUILT_IN["grid_world"](seed=0).render() == "A.g"
    assert BUILT_IN["firefighting"](seed=0).action_spec().shape == (1,)
    assert BUILT_IN["classification_bandit"](seed=0).reset().observation.tolist() == [1, 2, 3]
    assert BUILT_IN["scripted"](seed=0).render() == "[f]t"


def test_none_needs_tensorflow():
    code = "import sys, drivetrain.environments.built_in; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@each
def test_the_checker_finds_nothing(name):
    assert check_environment(BUILT_IN[name](), num_steps=200) == []
