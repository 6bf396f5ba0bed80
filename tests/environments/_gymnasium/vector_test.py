"""Vector environments in every auto-reset mode, and EnvPool."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from drivetrain.environments import suite_gymnasium
from drivetrain.specs.conform import SpecError
from tests import fakes
from tests.fakes import F, L, M, assert_same

NEXT_STEP, SAME_STEP, DISABLED = (AutoresetMode[n] for n in ("NEXT_STEP", "SAME_STEP", "DISABLED"))
KINDS = {
    "sync": functools.partial(SyncVectorEnv, copy=False),
    "async": functools.partial(AsyncVectorEnv, context="fork"),
    "piped": functools.partial(AsyncVectorEnv, context="fork", shared_memory=False),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|precision lowered)")


@pytest.fixture(
    params=[(k, m) for k in KINDS for m in AutoresetMode], ids=lambda p: f"{p[0]}-{p[1].name}"
)
def vectorize(request):
    kind, mode = request.param
    return functools.partial(KINDS[kind], autoreset_mode=mode)


class Logged(gymnasium.Env):
    """Counts to `length` in a nested observation, and logs each call."""

    observation_space = gymnasium.spaces.Dict(time=gymnasium.spaces.Box(0, 9, (1,), np.uint8))
    action_space = gymnasium.spaces.Discrete(9)

    def __init__(self, length):
        self.length, self.log = length, []

    def reset(self, *, seed=None, options=None):
        self.log.append(f"reset {seed}")
        self.time = 0
        return {"time": np.uint8([0])}, {"started": 1}

    def step(self, action):
        if action == 8:
            raise KeyError("no such move")
        self.log.append(int(action))
        self.time += 1
        return {"time": np.uint8([self.time])}, 1, self.time == self.length, False, {"t": self.time}


def logged(*lengths):
    return [functools.partial(Logged, length) for length in lengths]


def cartpole():
    return gymnasium.make("CartPole-v1", max_episode_steps=14)


def test_every_mode_gives_the_episodes_of_separate_environments(vectorize):
    separate = suite_gymnasium.load("CartPole-v1", batch_size=3, seed=5, max_episode_steps=14)
    rng, endings = np.random.default_rng(0), set()
    with suite_gymnasium.wrap(vectorize([cartpole] * 3), seed=5) as env:
        assert env.can_step_rows
        assert env.can_reset_rows
        got, expected = [env.reset()], [separate.reset()]
        for time in range(200):
            action, rows = rng.integers(2, size=3), rng.random(3) < 0.5
            for source, steps in (env, got), (separate, expected):
                if time < 100 or time % 3 == 0:
                    steps.append(source.step(action))
                elif time % 20 == 0:
                    steps.append(source.reset_rows(rows | steps[-1].is_last()))
                else:
                    steps.append(source.step_rows(action, rows))
            endings.update(got[-1].discount[got[-1].is_last()])
    assert_same(got, expected)
    assert endings == {0, 1}


def test_a_boundary_neither_advances_nor_reseeds(vectorize):
    with suite_gymnasium.wrap(vectorize(logged(1, 3)), seed=10) as env:
        env.reset()
        steps = [env.step([action, action]) for action in (1, 2, 3, 4)]
        assert [step.step_type.tolist() for step in steps] == [[L, M], [F, M], [L, L], [F, F]]
        assert env.gym.get_attr("log") == (
            ["reset 10", 1, "reset None", 3, "reset None"],
            ["reset 11", 1, 2, 3, "reset None"],
        )
    assert env.gym.closed


def test_each_info_comes_with_its_own_step(vectorize):
    with suite_gymnasium.wrap(vectorize(logged(1, 3))) as env:
        env.reset()
        env.step([0, 0])
        assert env.get_info().keys() == {"t", "_t"}
        assert env.get_info()["t"].tolist() == [1, 1]
        env.step([0, 0])
        assert env.get_info()["_started"].tolist() == [True, False]
        assert env.get_info()["_t"].tolist() == [False, True]


def test_a_seeded_reset_at_last_repeats_the_episode(vectorize):
    with suite_gymnasium.wrap(vectorize([cartpole]), seed=1) as env:
        first = [env.reset()]
        while not first[-1].is_last().all():
            first.append(env.step([0]))
        env.seed(1)
        assert_same([env.reset()] + [env.step([0]) for _ in first[1:]], first)


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrapped_vector_environment_steps_through_its_wrapper(kind):
    inner = gymnasium.wrappers.vector.TransformReward(KINDS[kind](logged(1, 2)), lambda r: r + 4)
    with suite_gymnasium.wrap(inner) as env:
        assert not env.can_step_rows
        assert not env.can_reset_rows
        for _ in range(2):  # The second reset comes with row 0 at LAST.
            env.reset()
            steps = [env.step([0, 0]) for _ in range(3)]
            assert [step.step_type.tolist() for step in steps] == [[L, M], [F, L], [L, F]]
            assert [step.reward.tolist() for step in steps] == [[5, 5], [0, 5], [5, 0]]
        logs = inner.unwrapped.get_attr("log")
        assert [sum(isinstance(entry, int) for entry in log) for log in logs] == [4, 4]


@pytest.mark.parametrize("mode", [SAME_STEP, DISABLED])
def test_what_cannot_hold_a_row_still_is_refused(mode):
    class Subclass(SyncVectorEnv):
        def step(self, actions):
            return super().step(actions)

    wrapped = gymnasium.vector.VectorWrapper(SyncVectorEnv(logged(1), autoreset_mode=mode))
    for inner in wrapped, Subclass(logged(1), autoreset_mode=mode):
        with pytest.raises(ValueError, match=f"in {mode.name} mode and cannot step some rows"):
            suite_gymnasium.wrap(inner)


def test_an_undeclared_mode_is_refused():
    inner = gymnasium.make_vec("CartPole-v1", 2)
    inner.metadata = {}
    with pytest.raises(ValueError, match="does not say how it resets"):
        suite_gymnasium.wrap(inner)


def test_a_reused_array_keeps_its_final_value_or_is_refused(vectorize):
    inner = vectorize([lambda: fakes.GymCounter(length=2)])
    if isinstance(inner, AsyncVectorEnv) and inner.autoreset_mode is SAME_STEP:
        with pytest.raises(ValueError, match="overwrites its last observation in place"):
            suite_gymnasium.wrap(inner)
    else:
        env = suite_gymnasium.wrap(inner)
        steps = [env.step([0]) for _ in range(4)]
        assert [step.observation.item() for step in steps] == [0, 1, 2, 0]
    inner.close()


@pytest.mark.filterwarnings("ignore:.*ERROR")
def test_an_error_in_a_row_reaches_the_caller(vectorize):
    with suite_gymnasium.wrap(vectorize(logged(3, 3, 3))) as env:
        env.reset()
        with pytest.raises(KeyError, match="no such move"):
            env.step([0, 8, 8])


def test_a_bad_reward_names_its_row():
    inner = gymnasium.make_vec("CartPole-v1", 2)
    env = suite_gymnasium.wrap(
        gymnasium.wrappers.vector.TransformReward(inner, lambda r: r * [1, np.nan])
    )
    env.reset()
    with pytest.raises(SpecError, match="reward in row 1"):
        env.step([0, 0])


def test_every_row_is_rendered(vectorize):
    def lake():
        return gymnasium.make("FrozenLake-v1", render_mode="ansi")

    with suite_gymnasium.wrap(vectorize([lake, lake])) as env:
        env.reset()
        assert ["FHFH" in text for text in env.render("ansi")] == [True, True]


def test_numpy_cartpole_offers_no_rows():
    env = suite_gymnasium.wrap(gymnasium.make_vec("CartPole-v1", 4))
    assert not env.can_reset_rows
    assert not env.can_step_rows


@pytest.fixture
def envpool():
    return pytest.importorskip("envpool")


def test_envpool_steps_and_resets_chosen_rows(envpool):
    def make(rows, seed):
        pool = envpool.make_gymnasium("CartPole-v1", num_envs=rows, seed=seed, max_episode_steps=12)
        return suite_gymnasium.wrap(pool, seed=seed)

    env, alone = make(3, 4), [make(1, 4 + row) for row in range(3)]
    for each in env, *alone:
        each.reset()
    rng, seen = np.random.default_rng(0), set()
    for time in range(300):
        action, rows = rng.integers(2, size=3), rng.random(3) < 0.6
        resetting = time % 40 == 0
        got = env.reset_rows(rows) if resetting else env.step_rows(action, rows)
        for row in np.flatnonzero(rows):
            alone[row].reset() if resetting else alone[row].step(action[[row]])
        fields = zip(*(single.current_time_step() for single in alone), strict=True)
        assert_same(tuple(got), tuple(map(np.concatenate, fields)))
        elapsed = [single.get_info()["elapsed_step"].item() for single in alone]
        assert env.get_info()["elapsed_step"].tolist() == elapsed
        seen.update(zip(got.step_type, got.discount, strict=True))
    assert seen == {(F, 1), (M, 1), (L, 0), (L, 1)}


def test_envpool_dm_control_tasks_start_without_reward_and_within_bounds(envpool):
    pool = envpool.make_gymnasium("CartpoleBalance-v1", num_envs=1, max_episode_steps=2)
    env = suite_gymnasium.wrap(pool)
    *_, last, first = [env.step([[-1.0]]) for _ in range(4)]
    assert (last.step_type, last.discount, last.reward > 0) == (L, 1, True)
    assert (first.step_type, first.reward) == (F, 0)
    assert last.observation["velocity"].min() < 0
    assert env.observation_spec()["velocity"].check_array(last.observation["velocity"][0])


def test_envpool_refuses_what_it_cannot_do(envpool):
    with pytest.raises(NotImplementedError, match="pass seed=2 to envpool"):
        suite_gymnasium.wrap(envpool.make_gymnasium("CartPole-v1", seed=1), seed=2)
    with pytest.raises(ValueError, match="whichever rows finish first"):
        suite_gymnasium.wrap(envpool.make_gymnasium("CartPole-v1", num_envs=4, batch_size=2))


def test_a_vectors_own_mode_counts_where_its_metadata_is_shared():
    same, following = (
        SyncVectorEnv([functools.partial(Logged, 2)], autoreset_mode=mode)
        for mode in (SAME_STEP, NEXT_STEP)
    )
    same.metadata = following.metadata  # As before Gymnasium 1.4.
    with pytest.raises(ValueError, match="in SAME_STEP mode"):
        suite_gymnasium.wrap(gymnasium.vector.VectorWrapper(same))
    following.metadata["autoreset_mode"] = SAME_STEP
    assert suite_gymnasium.wrap(gymnasium.vector.VectorWrapper(following)).reset().step_type == F
