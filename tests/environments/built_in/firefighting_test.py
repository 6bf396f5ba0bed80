import numpy as np
import pytest

from drivetrain.environments.built_in.firefighting import Firefighting
from tests.fakes import L, M

STREET = [(0, 1), (1, 2), (2, 3)]


def step_from(env, levels, action):
    env.reset()
    env.set_state(env.get_state() | {"levels": np.array(levels)})
    return env.step(action)


@pytest.mark.parametrize(
    ("levels", "action", "expected"),
    [
        ([0, 3, 3, 0], [1, 0, 0], [1, 0, 2, 1]),  # Two put out, one lowers, neighbours catch fire.
        ([1, 0, 0, 3], [1, 1, 0], [2, 0, 0, 3]),  # Fires grow to a limit; guarded houses are safe.
        ([0, 0, 0, 2], [1, 1, 1], [0, 0, 0, 1]),  # No fire starts by itself.
    ],
)
def test_certain_fires(levels, action, expected):
    env = Firefighting(STREET, growth_probability=1, spread_probability=1)
    step = step_from(env, levels, action)
    assert step.observation.tolist() == expected
    assert (step.step_type, step.reward) == (M, -sum(expected))


def test_each_burning_neighbour_is_one_chance_to_catch_fire():
    env = Firefighting([(0, 1), *STREET], growth_probability=0.2, spread_probability=0.5, seed=0)
    levels = [step_from(env, [3, 0, 3, 1], [0, 0, 1, 0]).observation for _ in range(1000)]
    assert np.mean(levels, axis=0) == pytest.approx([0, 0.75, 0, 1.2], abs=0.04)


@pytest.mark.parametrize(("level", "discount"), [(1, 0), (2, 1)])
def test_termination_wins_over_the_time_limit(level, discount):
    env = Firefighting([(0, 1)], spread_probability=0, max_steps=1)
    step = step_from(env, [level, 0], [0])
    assert (step.step_type, step.discount) == (L, discount)
    assert env.render() == ["... house 0", "^.. house 0"][level - 1] + "\n... house 1"


def test_something_burns_at_the_start():
    env = Firefighting([(0, 1)], max_level=1, seed=0)
    assert {tuple(env.reset().observation) for _ in range(50)} == {(0, 1), (1, 0), (1, 1)}


@pytest.mark.parametrize("action", [1, [0, 1], [0, 1, 2], [0, 0.5, 1]])
def test_bad_actions(action):
    with pytest.raises(ValueError, match="must be 3 values of 0 or 1"):
        step_from(Firefighting(STREET), [1, 1, 1, 1], action)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": []}, "one or more pairs"),
        ({"edges": [(0, 1), (2,)]}, "one or more pairs"),
        ({"edges": [(0, 1), (1, -1)]}, r"edges\[1\] must be an integer of at least 0"),
        ({"edges": [(0, 0)]}, "joins house 0 to itself"),
        ({"edges": [(1, 2)]}, "No edge reaches house 0"),
        ({"max_level": 2.5}, "max_level must be an integer"),
        ({"spread_probability": np.nan}, "spread_probability must be from 0 to 1"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        Firefighting(**arguments)
