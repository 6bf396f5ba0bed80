import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings, strategies as st
from pettingzoo.classic import tictactoe_v3
from pettingzoo.test.example_envs import generated_agents_env_v0, generated_agents_parallel_v0

import drivetrain as dt
from drivetrain.environments import suite_gymnasium, suite_pettingzoo
from drivetrain.environments.checker import check_environment
from drivetrain.eval import metric_utils
from drivetrain.metrics import tf_metrics
from drivetrain.recordings.audit import audit
from drivetrain.specs import SpecError, nest
from tests.fakes import F, L, M, assert_same
from tests.games import Timetable, paying

TWO = {"a": (0, 2, True), "b": (0, 4, False)}


class Counting(dt.PyPolicy):
    """Its state counts its calls, and its action follows from the observation's draw."""

    def __init__(self, env):
        super().__init__(env.time_step_spec(), env.action_spec(), dt.ArraySpec((), np.int32))

    def _action(self, time_step, state):
        return dt.PolicyStep(action_for(time_step.observation), state + 1, ())


def action_for(observation):
    return (3 * observation[..., 2]).astype(np.int64)


def unroll(env, length, *observers):
    return dt.PyDriver(env, Counting(env), observers).unroll(env.reset(), (), length)[0]


def test_an_agent_that_leaves_waits_and_is_not_counted():
    env = suite_pettingzoo.wrap(Timetable(TWO))
    metrics = dt.EnvironmentSteps(), dt.NumberOfEpisodes(), dt.AverageReturnMetric()
    steps = unroll(env, 5, *metrics)
    assert steps.next_time_step.step_type.tolist() == [[M, L, F, F, F], [M, M, M, L, F]]
    assert steps.trajectory.reward.tolist() == [[1, 1, 0, 0, 0], [1, 1, 1, 1, 0]]
    assert steps.trajectory.discount.tolist() == [[1, 0, 1, 1, 1], [1, 1, 1, 1, 1]]
    assert [metric.result() for metric in metrics] == [6, 2, 3]
    real = [[1, 1, 0, 0, 0], [1, 1, 1, 1, 0]]
    assert dt.make_timestep_mask(steps.next_time_step, True).numpy().tolist() == real
    assert (~steps.trajectory.is_boundary()).tolist() == real
    assert steps.trajectory.is_first().sum() == 2
    returns = dt.discounted_returns(steps.trajectory, gamma=1.0)
    assert returns.numpy().tolist() == [[2, 1, 0, 0, 0], [4, 3, 2, 1, 0]]
    assert dt.EpisodeBatch.from_trajectory(steps).returns.tolist() == [2, 4]
    assert dt.episode_segments(steps.next_time_step)[0].numpy().tolist() == real
    for wrong in steps, steps.trajectory:
        with pytest.raises(TypeError, match="next_time_step"):
            dt.episode_segments(wrong)


@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.parametrize(("budget", "time"), [({"max_steps": 6}, 4), ({"max_episodes": 2}, 0)])
def test_budgets_count_no_wait(in_graph, budget, time):
    env = suite_pettingzoo.wrap(Timetable(TWO))
    specs = env.time_step_spec(), env.action_spec()
    if in_graph:
        env = dt.TFPyEnvironment(env)
        driver = dt.TFDriver(env, dt.RandomTFPolicy(*specs), [], jit_compile=False, **budget)
    else:
        driver = dt.PyDriver(env, dt.RandomPyPolicy(*specs), [], **budget)
    assert driver.run(env.reset())[0].observation[1, 0] == time


def test_replay_and_recordings_hold_only_real_steps(tmp_path):
    env = suite_pettingzoo.wrap(Timetable(TWO))
    spec = Counting(env).trajectory_spec
    replay, collector = dt.ReplayBuffer(spec, 100), dt.EpisodeCollector()
    with dt.Recorder(tmp_path / "r", spec) as recorder:
        unroll(env, 5, replay, recorder, collector)
    recording = dt.Recording(tmp_path / "r")
    assert (len(replay), recording.num_steps, recording.num_episodes) == (6, 6, 2)
    assert audit(recording).problems == []
    before, _, after = replay.sample_transitions(50).data
    assert (after.observation[:, :2] - before.observation[:, :2] == [1, 0]).all()


def test_a_late_agent_starts_from_what_it_joined_with_and_from_state_0():
    steps = unroll(suite_pettingzoo.wrap(Timetable()), 10)
    assert steps.next_time_step.step_type[2].tolist() == [F, F, M, L, F] * 2
    late = dt.EpisodeBatch.from_trajectory(steps)[-1]
    assert late.observations[:, :2].tolist() == [[2, 2], [3, 2]]
    assert late.rewards.tolist() == [1, 1]
    assert steps.policy_state[steps.trajectory.is_first()].tolist() == [0] * 6
    dones = steps.trajectory.is_boundary()
    pieces, _ = dt.split_and_pad_trajectories(steps.trajectory.is_first(), dones)
    assert np.sum(pieces[:, 0]) == 6


@st.composite
def timetables(draw):
    """Someone is always playing, until the game is over."""
    table, end = {}, 0
    for name in range(draw(st.integers(1, 4))):
        joins = draw(st.integers(0, end))
        leaves = joins + draw(st.integers(1, 5))
        table[f"agent_{name}"], end = (joins, leaves, draw(st.booleans())), max(end, leaves)
    return dict(draw(st.permutations(list(table.items()))))


def plain_loop(game, seed, count):
    """Each agent's episodes, as observations, rewards and whether it terminated."""
    episodes = {agent: [] for agent in game.possible_agents}
    for number in range(count):
        observations, _ = game.reset(seed=None if number else seed)
        seen, paid = {x: [] for x in episodes}, {x: [] for x in episodes}
        while game.agents:
            actions = {x: action_for(observations[x]) for x in game.agents}
            before, (observations, rewards, terminated, truncated, _) = (
                observations,
                game.step(actions),
            )
            for x in actions:
                seen[x].append(before[x].tolist())
                paid[x].append(rewards[x])
                if terminated[x] or truncated[x]:
                    episodes[x].append(
                        ([*seen[x], observations[x].tolist()], paid[x], terminated[x])
                    )
    return [episode for own in episodes.values() for episode in own]


@settings(max_examples=40)
@given(timetables(), st.integers(0, 99))
def test_each_agents_episodes_equal_those_of_a_plain_loop(table, seed):
    length = 3 * (1 + max(leaves for _, leaves, _ in table.values()))
    steps = unroll(suite_pettingzoo.wrap(Timetable(table, pay=1), seed=seed), length)
    episodes = [
        (
            [*x.observations.tolist(), *x.last_observations.tolist()],
            x.rewards.tolist(),
            x.terminated[0],
        )
        for x in dt.EpisodeBatch.from_trajectory(steps)
    ]
    assert episodes == plain_loop(Timetable(table, pay=1), seed, 3)
    assert not steps.policy_state[steps.trajectory.is_first()].any()


@pytest.mark.filterwarnings("error::UserWarning")
def test_games_batch_alike_here_and_in_workers_and_resume():
    here = suite_pettingzoo.batch(paying, 2, seed=3)
    expected = unroll(here, 13)
    assert here.state().tolist() == [[3]] * 6
    assert here.get_info()["name"].tolist() == [None, "b", "c"] * 2
    alone = unroll(suite_pettingzoo.wrap(paying(), seed=4), 4)
    assert_same(nest.map_structure(lambda x: x[3:, :4], expected), alone)
    with suite_pettingzoo.batch(paying, 2, num_workers=1, seed=9) as there:
        there.restore(here.snapshot())
        assert_same(there.get_info(), here.get_info())
        for _ in range(9):
            assert_same(there.step(np.arange(6) % 3), here.step(np.arange(6) % 3))
    with pytest.raises(ValueError, match=r"batched by suite_pettingzoo\.batch"):
        dt.BatchedPyEnvironment([suite_pettingzoo.wrap(paying())])


def test_evaluation_averages_agents_over_whole_games():
    tables = iter(
        [TWO | {"c": (99, 99, True)}, {"a": (0, 1, True), "b": (0, 1, True), "c": (0, 1, True)}]
    )
    env = suite_pettingzoo.batch(lambda: Timetable(next(tables)), 2, seed=0)
    evaluation = dt.evaluate(env, Counting(env), 5)
    assert evaluation.returns.tolist() == [3, 3, 3, 1, 1]
    assert evaluation.lengths.tolist() == [4, 4, 4, 1, 1]


class Uneven(Timetable):
    """Its second agent sees less. Both have a mask, which allows nothing at the end."""

    def observation_space(self, agent):
        view = spaces.Box(1, 9, (2 if agent == "b" else 3,))
        return spaces.Dict({"view": view, "action_mask": spaces.MultiBinary(3)})

    def observe(self, agents):
        return {
            x: {"view": np.full(2 if x == "b" else 3, 5), "action_mask": [0, x in self.agents, 0]}
            for x in agents
        }


def test_padding_masks_the_index_and_the_state():
    env = suite_pettingzoo.wrap(Uneven(), agent_index=True, observe_state=True)
    first = env.reset().observation
    assert first["view"].tolist() == [[5, 5, 5], [5, 5, 0], [1, 1, 0]]
    assert (first["agent_index"].tolist(), env.state().tolist()) == ([0, 1, 2], [[0]] * 3)
    specs = env.time_step_spec(), env.action_spec()
    policy = dt.RandomPyPolicy(*specs, observation_and_action_constraint_splitter=dt.MaskFromKey())
    steps = dt.PyDriver(env, policy, []).unroll(env.reset(), (), 10)[0].trajectory
    assert (steps.action[~steps.is_boundary()] == 1).all()
    assert steps.observation["state"][0, :, 0].tolist() == [0, 1, 2, 3, 4] * 2
    assert check_environment(env, num_steps=20) == []


@pytest.mark.parametrize("extras", [False, True])
def test_a_lost_game_shows_blanks_for_agents_that_had_left(extras):
    def games(table):
        env = suite_pettingzoo.batch(
            lambda: suite_pettingzoo.wrap(Uneven(table), agent_index=extras), 2, seed=0
        )
        env.reset()
        return env

    saved, other = games(TWO), games(TWO | {"a": (0, 3, True)})
    for _ in range(2):
        saved.step([1] * 4)
    with pytest.warns(UserWarning, match="cannot be restored"):
        other.restore(saved.snapshot())
    after = other.step([1] * 4)
    assert after.step_type.tolist() == [F, L] * 2
    assert after.observation["action_mask"].tolist() == [[1, 1, 1], [0, 1, 0]] * 2
    assert after.observation["view"].tolist() == [[1, 1, 0], [5, 5, 0]] * 2


def test_a_wait_starts_no_episode_in_run_stats():
    env = dt.RunStats(suite_pettingzoo.wrap(Timetable()))
    for _ in range(1 + 9):
        env.step([0] * 3)
    assert (env.resets.tolist(), env.episodes.tolist()) == ([3, 2, 2], [2, 2, 2])


def test_gymnasium_is_shown_no_wait_as_a_step():
    together = {"a": (0, 2, True), "b": (0, 2, False)}
    fits, waits = (
        suite_gymnasium.to_gymnasium(suite_pettingzoo.wrap(Timetable(x))) for x in (together, TWO)
    )
    waits.reset()  # The other starts with its first step.
    assert [fits.step([0, 0])[1].sum() for _ in range(5)] == [0, 2, 2, 0, 2]
    assert [waits.step([0, 0])[1].sum() for _ in range(3)] == [2, 2, 1]
    with pytest.raises(ValueError, match="Row 0 waits"):
        waits.step([0, 0])


@pytest.mark.parametrize("in_graph", [False, True])
def test_metric_utils_plays_whole_games_though_an_agent_never_joins(in_graph):
    env = suite_pettingzoo.batch(lambda: Timetable({"never": (99, 99, True)} | TWO), 2, seed=0)
    specs = env.time_step_spec(), env.action_spec()
    if in_graph:
        metrics = [tf_metrics.NumberOfEpisodes(), tf_metrics.EnvironmentSteps()]
        policy = dt.RandomTFPolicy(*specs)
        results = metric_utils.eager_compute(metrics, dt.TFPyEnvironment(env), policy, 3)
    else:
        metrics = [dt.NumberOfEpisodes(), dt.EnvironmentSteps()]
        results = metric_utils.compute(metrics, env, dt.RandomPyPolicy(*specs), 3)
    assert list(map(int, results.values())) == [3 * 2, 3 * 6]


def test_masks_in_the_info_reach_the_observation():
    class Masked(Timetable):
        def step(self, actions):
            *results, _ = super().step(actions)
            return *results, {x: {"action_mask": [x in self.agents, 0, 0]} for x in self.table}

    env = dt.ActionMaskWrapper(suite_pettingzoo.wrap(Masked()))
    env.reset()
    assert env.step([0] * 3).observation["action_mask"].tolist() == [
        [1, 0, 0],
        [1, 0, 0],
        [1, 1, 1],
    ]


def test_mistakes_are_named():
    class Actions(Timetable):
        def action_space(self, agent):
            return spaces.Discrete(2 + (agent == "b"))

    class Ranks(Timetable):
        def observation_space(self, agent):
            return spaces.Box(0, 1, (1,) * (1 + (agent == "c")))

    with pytest.raises(ValueError, match=r"'b' has the actions.*pad_action_space"):
        suite_pettingzoo.wrap(Actions())
    with pytest.raises(SpecError, match=r"observation of 'c'.*flatten_v0"):
        suite_pettingzoo.wrap(Ranks())
    with pytest.raises(SpecError, match="reward of 'a'"):
        unroll(suite_pettingzoo.wrap(Timetable(pay=np.nan)), 1)
    with pytest.raises(TypeError, match="wrap_turn_based"):
        suite_pettingzoo.wrap(tictactoe_v3.env())
    with pytest.raises(TypeError, match="use suite_pettingzoo"):
        dt.wrap(Timetable())
    with pytest.raises(ValueError, match="seat must be one of"):
        suite_pettingzoo.wrap_turn_based(tictactoe_v3.env(), "player_3")
    with pytest.raises(ValueError, match="no possible_agents"):
        suite_pettingzoo.wrap(generated_agents_parallel_v0.parallel_env())
    with pytest.raises(ValueError, match="no possible_agents"):
        suite_pettingzoo.wrap_turn_based(generated_agents_env_v0.env(), 0)


class OldLists:
    """The first agent terminates after 2 steps, and the time limit is 4."""

    observation_space = (spaces.Box(0, 9, (3,)),) * 2
    action_space = (spaces.Discrete(3),) * 2

    def reset(self):
        self.time = 0
        return [np.zeros(3)] * 2

    def step(self, actions):
        assert len(actions) == 2
        self.time += 1
        dones, info = [self.time >= 2, self.time == 4], {"TimeLimit.truncated": self.time == 4}
        return [np.float32([self.time, 0, 0])] * 2, [1, 1], dones, info


class OldDicts(OldLists):
    observation_space = spaces.Box(0, 9, (3,))
    action_space = {"a": spaces.Discrete(3), "b": spaces.Discrete(3)}  # noqa: RUF012

    def reset(self):
        return dict(zip("ab", super().reset(), strict=True))

    def step(self, actions):
        assert list(actions) == list("b" if self.time >= 2 else "ab")
        (seen, _), _, (left, over), info = super().step([0, 0])
        dones = {"__all__": over} | ({"a": left} if "a" in actions else {})
        return dict.fromkeys(actions, seen), dict.fromkeys(actions, 1), dones, {"b": info}


@pytest.mark.parametrize("old", [OldLists, OldDicts])
def test_the_old_gym_style_gives_the_same_rows(old):
    steps = unroll(suite_pettingzoo.wrap(old()), 10).next_time_step
    assert steps.step_type.tolist() == [[M, L, F, F, F] * 2, [M, M, M, L, F] * 2]
    assert steps.reward.sum(axis=1).tolist() == [4, 8]
    assert steps.discount[steps.is_last()].tolist() == [0, 0, 1, 1]


def test_an_old_gym_agent_may_be_called_done_until_it_joins():
    class Late(OldDicts):
        def reset(self):
            return {"a": super().reset()["a"]}

        def step(self, actions):
            self.time += 1
            seen = dict.fromkeys("a" if self.time < 2 else "ab", np.zeros(3))
            return seen, 1, {"a": self.time == 3, "b": self.time != 2}, {}

    steps = unroll(suite_pettingzoo.wrap(Late()), 4).next_time_step
    assert steps.step_type.tolist() == [[M, M, L, F], [F, F, L, F]]


class InOrder(dt.PyPolicy):
    """Plays these squares in turn, in each game."""

    def __init__(self, *squares):
        super().__init__(None, dt.ArraySpec((), np.int64), dt.ArraySpec((), np.int32))
        self.squares = squares

    def _action(self, time_step, state):
        assert time_step.is_first() == (state == 0)
        return dt.PolicyStep(np.int64(self.squares[state]), state + 1, ())


@pytest.mark.parametrize(
    ("seat", "own", "others", "rewards"),
    [
        ("player_1", (0, 1, 6), (3, 4, 5), [0, 0, -1]),
        ("player_1", (0, 1, 2), (3, 4), [0, 0, 1]),
        (np.int64(1), (0, 1), (3, 4, 5), [0, -1]),
    ],
)
def test_a_seat_gets_the_result_on_its_last_step(seat, own, others, rewards):
    env = suite_pettingzoo.wrap_turn_based(tictactoe_v3.env(), seat, InOrder(*others))
    for _ in range(2):
        env.reset()
        steps = [env.step(square) for square in own]
        assert [step.reward for step in steps] == rewards
        assert (steps[-1].step_type, steps[-1].discount) == (L, 0)


def test_the_random_opponent_plays_legal_moves_that_a_seed_fixes():
    def returns():
        env = suite_pettingzoo.wrap_turn_based(tictactoe_v3.env(), 0, seed=1)
        split = {"observation_and_action_constraint_splitter": dt.MaskFromKey(), "seed": 0}
        return dt.evaluate(
            env, dt.RandomPyPolicy(env.time_step_spec(), env.action_spec(), **split), 60
        )

    first = returns()
    assert_same(first, returns())
    assert set(first.returns) == {-1, 0, 1}
    assert first.lengths.min() == 3  # An illegal move would end a game sooner.
