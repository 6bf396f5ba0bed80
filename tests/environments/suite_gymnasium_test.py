import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit, TransformObservation

from drivetrain.environments import suite_gymnasium
from drivetrain.environments._gymnasium.spaces import spec_from_space
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs import nest
from drivetrain.specs.array_spec import BoundedArraySpec
from drivetrain.specs.conform import SpecError
from tests import fakes
from tests.fakes import F, L, M


@pytest.mark.parametrize(("limit", "length", "discount"), [(None, 3, 1), (5, 5, 1), (0, 8, 0)])
def test_max_episode_steps_replaces_the_registered_limit(monkeypatch, limit, length, discount):
    spec = EnvSpec("Counter-v0", fakes.GymCounter, max_episode_steps=3, kwargs={"length": 8})
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    env = suite_gymnasium.load(spec.id, max_episode_steps=limit)
    steps = [env.step(0) for _ in range(length + 2)]
    assert [step.step_type for step in steps] == [F, *[M] * (length - 1), L, F]
    assert [step.observation[0] for step in steps] == [*range(length + 1), 0]
    assert steps[-2].discount == discount
    assert (steps[-1].reward, steps[-1].discount) == (0, 1)


def test_termination_wins_a_tie_with_the_time_limit():
    env = suite_gymnasium.wrap(TimeLimit(fakes.GymCounter(length=1), 1))
    env.reset()
    assert env.step(0)[:3] == (L, 1, 0)


def test_a_vector_reward_has_a_scalar_step_type():
    inner = fakes.GymCounter(reward=[1, -2])
    inner.reward_space = spaces.Box(-2, 2, (2,))
    env = suite_gymnasium.wrap(inner)
    fakes.assert_same(env.reset().reward, np.float32([0, 0]))
    fakes.assert_same(env.step(0)[:3], (np.int32(M), np.float32([1, -2]), np.float32(1)))


@pytest.mark.parametrize("reward", [None, np.nan, -np.inf, [1, 2]])
def test_a_bad_reward_is_refused(reward):
    env = suite_gymnasium.wrap(fakes.GymCounter(reward=reward))
    env.reset()
    with pytest.raises(SpecError, match=r"^reward: expected"):
        env.step(0)


def test_a_dict_keeps_each_dtype():
    space = spaces.Dict(image=spaces.Box(0, 255, (1,), np.uint8), speed=spaces.Box(0, 9, (1,)))
    inner = TransformObservation(fakes.GymCounter(), lambda x: {"speed": x, "image": x}, space)
    env = suite_gymnasium.wrap(inner)
    assert [spec.dtype for spec in nest.flatten(env.observation_spec())] == [np.uint8, np.float32]
    fakes.assert_same(env.reset().observation, {"image": np.uint8([0]), "speed": np.float32([0])})


@pytest.mark.parametrize(
    ("space", "spec"),
    [
        (spaces.Discrete(3, start=-1), BoundedArraySpec((), np.int64, -1, 1)),
        (spaces.MultiDiscrete([2, 3], start=[0, 5]), BoundedArraySpec((2,), int, [0, 5], [1, 7])),
        (spaces.Tuple([spaces.MultiBinary(2)]), (BoundedArraySpec((2,), np.int8, 0, 1),)),
        (spaces.Box(-np.inf, np.inf, (2,)), BoundedArraySpec((2,), np.float32)),
    ],
)
def test_spaces_become_specs(space, spec):
    assert spec_from_space(space, "action") == spec


def test_a_space_without_a_fixed_shape_is_named():
    with pytest.raises(ValueError, match=r"observation\['note'\] is a Text space"):
        spec_from_space(spaces.Dict(note=spaces.Text(4)), "observation")


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1"])
def test_each_row_of_a_batch_equals_its_environment_alone(name):
    batch = suite_gymnasium.load(name, batch_size=3, seed=np.int64(7), max_episode_steps=12)
    steps = fakes.unroll(batch, RandomPyPolicy(None, batch.action_spec(), seed=0), 40)
    for row, actions in enumerate(steps.trajectory.action):
        alone = suite_gymnasium.load(name, seed=7 + row, max_episode_steps=12)
        alone.reset()
        expected = nest.stack([alone.step(action) for action in actions])
        actual = nest.map_structure(lambda x, row=row: x[row], steps.next_time_step)
        fakes.assert_same(actual, expected)


@pytest.mark.parametrize("batch_size", [None, 2])
@pytest.mark.parametrize("taken", [0, 1, 3, 4, 7])
@pytest.mark.parametrize("methods", [("get_state", "set_state"), ("snapshot", "restore")])
def test_a_saved_state_continues_exactly(batch_size, taken, methods):
    env, other = (
        suite_gymnasium.load("CartPole-v1", batch_size=batch_size, seed=seed, max_episode_steps=3)
        for seed in (0, 50)
    )
    action = np.ones(batch_size or (), np.int64)
    for _ in range(taken):
        env.step(action)
    other.reset()
    save, load = methods
    state = getattr(env, save)()
    assert all(isinstance(leaf, np.ndarray | np.generic) for leaf in nest.flatten(state))
    expected = [env.step(action) for _ in range(10)]
    getattr(other, load)(state)
    fakes.assert_same([other.step(action) for _ in range(10)], expected)


def test_a_state_that_cannot_be_played_again_is_refused():
    noise = np.random.default_rng(0)
    inner = TransformObservation(fakes.GymCounter(), lambda x: x + noise.random(), None)
    env = suite_gymnasium.wrap(inner)
    env.reset()
    with pytest.raises(ValueError, match="randomness that its seed does not fix"):
        env.set_state(env.get_state())


def test_a_wrapper_that_weighs_objectives_gives_a_scalar_reward():
    class TwoGoals(fakes.GymCounter):
        reward_space = spaces.Box(-9, 9, (2,))

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, np.float32([1, -2]), *rest

    class LinearReward(gymnasium.RewardWrapper):
        """Like MO-Gymnasium's, it leaves `reward_space` a vector."""

        def reward(self, reward):
            return reward @ [0.5, 1]

    for env, reward in (TwoGoals(8), [1, -2]), (TimeLimit(LinearReward(TwoGoals(8)), 5), -1.5):
        adapted = suite_gymnasium.wrap(env)
        adapted.reset()
        assert adapted.step(0).reward.tolist() == reward
