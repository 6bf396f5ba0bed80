import gymnasium
import numpy as np
import pytest

from drivetrain.environments import suite_gymnasium
from drivetrain.environments._gymnasium import stepper
from drivetrain.environments._recovery import action_log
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


def episode_lengths(env, steps):
    """Of row 0, as it stands after a reset."""
    action = np.zeros((env.batch_size, 1) if env.batched else 1, np.float32)
    env.reset()
    ends = [np.ravel(env.step(action).is_last())[0] for _ in range(steps)]
    return (np.diff([-2, *np.flatnonzero(ends)]) - 1).tolist()


@pytest.mark.parametrize("batch_size", [None, 2])
@pytest.mark.parametrize("limit", [1, 3, 4, 5, 8, 11])
def test_the_time_limit_holds_in_episodes_too_long_to_play_again(monkeypatch, batch_size, limit):
    for module in (action_log, stepper):
        monkeypatch.setattr(module, "MAX_REPLAY_STEPS", 3)
    env = suite_gymnasium.load("Pendulum-v1", batch_size=batch_size, max_episode_steps=limit)
    assert episode_lengths(env, 2 * limit + 1) == [limit, limit]
    if limit > 3:
        with pytest.raises(NotImplementedError, match="too long"):
            env.get_state()
    env.reset()
    env.get_state()


def test_the_shortest_time_limit_wins_and_may_change_between_episodes():
    inner = gymnasium.make("Pendulum-v1", max_episode_steps=3, disable_env_checker=True)
    env = suite_gymnasium.wrap(gymnasium.wrappers.TimeLimit(inner, 5))
    assert episode_lengths(env, 7) == [3, 3]
    inner._max_episode_steps = 9
    assert episode_lengths(env, 11) == [5, 5]


def test_wrappers_around_a_time_limit_see_it():
    inner = gymnasium.make("Pendulum-v1", max_episode_steps=3)
    env = suite_gymnasium.wrap(gymnasium.wrappers.RecordEpisodeStatistics(inner))
    assert episode_lengths(env, 3) == [3]
    assert env.get_info()["episode"]["l"] == 3


class Scribbling(gymnasium.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        action[:] = 0
        return result


def test_rows_with_array_actions_may_change_them_and_still_be_restored():
    def rows():
        return [
            suite_gymnasium.wrap(Scribbling(gymnasium.make("Pendulum-v1")), seed=i) for i in (0, 1)
        ]

    batch, restored, alone = BatchedPyEnvironment(rows()), BatchedPyEnvironment(rows()), rows()
    actions = np.random.default_rng(0).uniform(-2, 2, (6, 2, 1)).astype(np.float32)
    for action in actions:
        expected = nest.stack([env.step(a) for env, a in zip(alone, action, strict=True)])
        assert_same(batch.step(action), expected)
    assert actions.all()
    restored.restore(batch.snapshot())
    assert_same(restored.step(actions[0]), batch.step(actions[0]))
