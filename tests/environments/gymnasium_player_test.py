import gymnasium
import numpy as np
import pytest

from drivetrain.environments import suite_gymnasium
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.specs import nest
from drivetrain.specs.conform import SpecError


class Paying(gymnasium.Env):
    """Pays the given rewards in turn, and writes each observation into the same array."""

    observation_space = gymnasium.spaces.Box(0, 99, (2, 3), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, rewards, shown=None):
        self.rewards = rewards
        self.shown = np.zeros((2, 3), np.float32) if shown is None else shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros((2, 3), np.float32), {}

    def step(self, action):
        self.time += 1
        self.shown[:] = self.np_random.random(self.shown.shape)
        over = self.time == len(self.rewards)
        return self.shown, self.rewards[self.time - 1], over and action == 1, over, {"t": self.time}


def varied_rows():
    shared = np.zeros((2, 3), np.float32)
    return [
        suite_gymnasium.wrap(env)
        for env in (
            Paying([0.1, 0.1, 2, np.float64(0.3), np.float32(4), 0.1], shared),
            Paying([1.0, -1.0, 1.0], shared),
            Paying([1.0] * 4, np.zeros((3, 2), np.float32).T),
            Paying([1.0] * 5, np.zeros((2, 3), np.float64)),
        )
    ]


def assert_same(actual, expected):
    for ours, theirs in zip(nest.flatten(actual), nest.flatten(expected), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_rows_stepped_together_match_rows_stepped_alone():
    batch, alone = BatchedPyEnvironment(varied_rows()), varied_rows()
    batch.seed(0)
    for seed, env in enumerate(alone):
        env.seed(seed)
    for env in [batch, *alone] * 2:  # The first episode's state holds the unseeded generator.
        env.reset()
    together, apart = [], []
    for time, actions in enumerate(np.random.default_rng(0).integers(2, size=(40, 4))):
        together.append(batch.step(actions))
        apart.append(nest.stack([env.step(a) for env, a in zip(alone, actions, strict=True)]))
        if time % 3 == 0:
            assert_same(batch.get_state(), [env.snapshot() for env in alone])
            assert_same([env.get_info() for env in batch.envs], [env.get_info() for env in alone])
    assert_same(together, apart)


def test_a_repeated_reward_does_not_hide_the_next():
    rewards = [0.5, 0.5, 2, 0.5, -1.0, 0.5]
    env = suite_gymnasium.wrap(Paying(rewards))
    env.reset()
    assert [env.step(0).reward for _ in rewards] == rewards


@pytest.mark.parametrize(
    ("reward", "shape", "blamed"),
    [
        (np.nan, (2, 3), "reward"),
        (-1e39, (2, 3), "reward"),
        ("1", (2, 3), "reward"),
        (1.0, (3, 2), "observation"),
    ],
)
def test_a_bad_result_names_its_row_and_earlier_rows_keep_their_step(reward, shape, blamed):
    rows = Paying([7.0, 0.0]), Paying([reward, 0.0], np.zeros(shape, np.float32))
    batch = BatchedPyEnvironment([suite_gymnasium.wrap(row) for row in rows])
    batch.reset()
    with pytest.raises(SpecError, match=f"{blamed} in row 1"):
        batch.step([0, 0])
    assert batch.envs[0].current_time_step().reward == 7
