"""Objects in the style of the old Gym."""

import types

import numpy as np
import pytest
from gymnasium import spaces

from drivetrain.environments import suite_gymnasium
from drivetrain.specs.array_spec import BoundedArraySpec
from drivetrain.specs.conform import SpecError
from tests.fakes import F, L, M

NUMBER = types.SimpleNamespace(n=10)


def old(*steps, first=0, space=NUMBER, **attributes):
    """Wraps an object that returns these steps in a cycle, and resets it."""
    results = iter(steps * 2)
    env = suite_gymnasium.wrap(
        types.SimpleNamespace(
            observation_space=space,
            action_space=NUMBER,
            reset=lambda: first,
            step=lambda action: next(results),
            **attributes,
        )
    )
    env.reset()
    return env


def team(*steps, **attributes):
    return old(*steps, first={"a": 0, "b": 0}, space={"a": NUMBER, "b": NUMBER}, **attributes)


@pytest.mark.parametrize(
    ("ending", "step_type", "discount"),
    [
        ((False,), M, 1),
        ((True,), L, 0),
        ((True, {}), L, 0),
        ((True, None), L, 0),
        ((True, {"TimeLimit.truncated": True}), L, 1),
        ((True, {"TimeLimit.truncated": False}), L, 0),
        ((False, True, {}), L, 1),
        ((True, True, {}), L, 0),
    ],
)
def test_endings(ending, step_type, discount):
    assert old((4, 2.0, *ending)).step(0) == (step_type, 2, discount, 4)


def test_a_team_ends_when_every_agent_is_done():
    env = team(
        ({"a": 1, "b": 1}, {"a": 1, "b": 2}, {"a": True}, {}),
        ({"b": 2}, {"b": 4}, {"b": False}, {}),
        ({"b": 3}, {"b": 8}, {"b": True}, {}),
    )
    for _ in range(2):
        assert env.step(0) == (M, 3, 1, {"a": 1, "b": 1})
        assert env.get_info()["agent_rewards"] == {"a": 1, "b": 2}
        assert env.step(0) == (M, 4, 1, {"a": 1, "b": 2})
        assert env.step(0) == (L, 8, 0, {"a": 1, "b": 3})
        assert env.step(0) == (F, 0, 1, {"a": 0, "b": 0})


@pytest.mark.parametrize(
    ("ending", "step_type", "discount"),
    [
        (({"a": True, "b": False}, {}), M, 1),
        (({"a": True, "b": True, "__all__": False}, {}), M, 1),
        (({"a": False, "__all__": True}, {}), L, 0),
        (({"__all__": True}, {"TimeLimit.truncated": True}), L, 1),
        (({"a": True, "b": True}, {"b": {"TimeLimit.truncated": True}}), L, 1),
        (({"a": True, "b": False}, {"a": False, "b": True}, {}), L, 1),
    ],
)
def test_team_endings(ending, step_type, discount):
    assert team(({"a": 1, "b": 1}, {"a": 1}, *ending)).step(0)[:3] == (step_type, 1, discount)


def test_a_reward_space_keeps_the_agents_apart():
    each = spaces.Box(-9, 9, ())
    env = team(({"a": 1}, {"a": 5}, {"a": False}), reward_space={"a": each, "b": each})
    assert env.step(0).reward == {"a": 5, "b": 0}


def test_a_pair_from_reset_is_read_by_the_space():
    assert old(first=(3, {"k": 1})).current_time_step().observation == 3
    env = old(first=(3, {"k": 1}), space=(NUMBER, {"k": NUMBER}))
    assert env.current_time_step().observation == (3, {"k": 1})


def test_bad_objects_are_refused():
    with pytest.raises(TypeError, match="got str, which has no reset or step"):
        suite_gymnasium.wrap("CartPole-v1")
    with pytest.raises(TypeError, match="how it resets is unknown"):
        old(num_envs=2)
    with pytest.raises(ValueError, match=r"observation\['x'\] is a object space"):
        old(space={"x": object()})
    with pytest.raises(TypeError, match="Expected 3, 4 or 5 values"):
        old((1, 2)).step(0)
    with pytest.raises(SpecError, match=r"^reward"):
        team(({}, {"a": None}, {"a": False})).step(0)
    with pytest.raises(NotImplementedError, match="neither seed"):
        old().seed(1)


def test_seeds_attributes_and_rendering_reach_the_object():
    seeds = []
    env = old(seed=seeds.append, gravity=9, render=lambda mode: f"in {mode}")
    env.seed(4)
    env.reset()
    env.reset()
    assert (seeds, env.gravity, env.render("ansi")) == ([4], 9, "in ansi")


@pytest.mark.filterwarnings("ignore")
def test_real_gym_is_seeded_and_truncated():
    gym = pytest.importorskip("gym")

    class Draws(gym.Env):
        action_space = gym.spaces.Tuple([gym.spaces.MultiBinary(2), gym.spaces.MultiDiscrete([3])])
        observation_space = gym.spaces.Dict({"x": gym.spaces.Box(0, 1, (2,), np.float64)})

        def seed(self, seed=None):
            self.rng = np.random.default_rng(seed)

        def reset(self):
            return {"x": self.rng.random(2)}

        def step(self, action):
            assert self.action_space.contains(action)
            return self.reset(), 1.0, False, {}

    env = suite_gymnasium.wrap(gym.wrappers.TimeLimit(Draws(), 2), seed=1)
    assert env.action_spec() == (
        BoundedArraySpec((2,), np.int8, 0, 1),
        BoundedArraySpec((1,), np.int64, 0, 2),
    )
    steps = [env.step(([0, 1], [2])) for _ in range(4)]
    assert [step[:3] for step in steps] == [(F, 0, 1), (M, 1, 1), (L, 1, 1), (F, 0, 1)]
    seen = [step.observation["x"] for step in steps]
    np.testing.assert_array_equal(seen, np.random.default_rng(1).random((4, 2)))
