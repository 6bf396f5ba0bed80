import collections
import itertools

import numpy as np
import pytest

from drivetrain.environments.built_in.connect_four import ConnectFour
from drivetrain.policies.action_masks import MaskFromKey
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.policies.scripted_py_policy import ScriptedPyPolicy
from drivetrain.trajectories.policy_step import PolicyStep
from tests.fakes import F, FunctionPolicy, L, M, assert_same

SPECS = ConnectFour().time_step_spec(), ConnectFour().action_spec()
LINES = np.array(
    [
        [(row + i * down, column + i * right) for i in range(4)]
        for row, column in itertools.product(range(6), range(7))
        for down, right in [(0, 1), (1, 0), (1, 1), (1, -1)]
        if row + 3 * down < 6 and 0 <= column + 3 * right < 7
    ]
)
DRAW = "010101101010232323323232454545545454666666"


def against(columns):
    return ConnectFour(ScriptedPyPolicy(*SPECS, [(1, int(column)) for column in columns]))


def play(env, columns):
    return [env.step(int(column)) for column in columns][-1]


def test_random_games_follow_the_rules_as_read_off_the_board():
    assert len(LINES) == 69
    env, generator, lines_seen = ConnectFour(seed=0), np.random.default_rng(1), set()
    for game in range(1000):
        step = env.reset()
        assert step.observation["board"].sum(axis=(0, 1)).tolist() == [0, game % 2]
        while not step.is_last():
            before = step.observation["board"]
            column = generator.choice(np.flatnonzero(step.observation["action_mask"]))
            step = env.step(column)
            board = step.observation["board"]
            assert board[5 - before[:, column].sum(), column, 0] == 1
            assert (step.observation["action_mask"] == ~board[0].any(axis=-1)).all()
            complete = board[LINES[..., 0], LINES[..., 1]].all(axis=1)
            won, lost = complete.any(axis=0).tolist()
            assert step.reward == won - lost
            assert step.is_last() == (won or lost or board.sum() == 42) == (step.discount == 0)
            assert bool(env.get_info()) == step.is_last()
        assert env.get_info() == {"outcome": step.reward, "agent_started": game % 2 == 0}
        lines_seen.update(np.nonzero(complete)[0])
    assert len(lines_seen) > 60


def test_a_full_board_is_a_draw_whoever_fills_it():
    first, second = against(DRAW[1::2]), against(DRAW[::2])
    second.reset()
    for env, columns in [(first, DRAW[::2]), (second, DRAW[1::2])]:
        env.reset()
        step = play(env, columns)
        assert (step.step_type, step.reward, step.discount) == (L, 0, 0)
        assert not step.observation["action_mask"].any()
        assert env.get_info()["outcome"] == 0


def test_the_opponent_does_not_reply_to_a_winning_move():
    env = against("001")
    env.reset()
    assert play(env, "3456").reward == 1
    assert env.render().splitlines()[-3:] == ["O . . . . . .", "O O . X X X X", "0 1 2 3 4 5 6"]


def test_the_agent_may_not_play_a_full_column_and_can_try_again():
    env = against("0001")
    env.reset()
    play(env, "000")
    with pytest.raises(ValueError, match="The agent played column 0, which is full"):
        env.step(0)
    assert env.step(2).observation["board"].sum() == 8


def test_nor_may_the_opponent():
    env = against("0000")
    env.reset()
    with pytest.raises(ValueError, match="The opponent played column 0, which is full"):
        play(env, "0001")


def test_the_opponent_sees_the_game_from_its_own_side():
    seen = []

    def remember(step, state):
        seen.append((step.step_type, step.observation["board"].sum(axis=(0, 1)).tolist()))
        return PolicyStep(np.int64(6))

    env = ConnectFour(FunctionPolicy(remember))
    for columns in ("01", "0"):
        env.reset()
        play(env, columns)
    assert seen == [(F, [0, 1]), (M, [1, 2]), (F, [0, 0]), (M, [1, 1])]


def test_the_opponent_takes_up_new_weights_and_starts_afresh_in_each_game():
    opponent, refreshes = ScriptedPyPolicy(*SPECS, [(1, 5), (1, 6)]), []
    opponent.refresh = lambda: refreshes.append(True)
    env = ConnectFour(opponent)
    env.reset()
    env.step(0)
    assert env.reset().observation["board"][5, 5, 1] == 1
    assert len(refreshes) == 2


@pytest.mark.parametrize(
    "opponent",
    [
        lambda seed: ScriptedPyPolicy(*SPECS, [(1, 4), (1, 5), (1, 6)]),
        lambda seed: RandomPyPolicy(
            *SPECS, seed=seed, observation_and_action_constraint_splitter=MaskFromKey()
        ),
    ],
)
def test_a_snapshot_holds_the_opponent(opponent):
    env, other = ConnectFour(opponent(0)), ConnectFour(opponent(1))
    env.reset()
    env.step(0)
    other.restore(env.snapshot())
    assert_same(play(other, "12"), play(env, "12"))


def test_the_default_opponent_is_uniform():
    env, counts = ConnectFour(seed=0), collections.Counter()
    for _ in range(2800):
        counts.update(np.flatnonzero(env.reset().observation["board"][5, :, 1]))
    assert [counts[column] for column in range(7)] == pytest.approx([200] * 7, abs=50)


def test_a_class_is_no_opponent():
    with pytest.raises(TypeError, match="an instance of PyPolicy"):
        ConnectFour(RandomPyPolicy)
