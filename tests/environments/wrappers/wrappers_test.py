"""Each wrapper's values, worked out by hand."""

import collections
import importlib.util
import os
import subprocess
import sys

import gin
import numpy as np
import pytest

from drivetrain.drivers.py_driver import PyDriver
from drivetrain.environments import suite_gymnasium, wrappers
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.built_in.connect_four import ConnectFour
from drivetrain.policies.action_masks import MaskFromKey
from drivetrain.policies.random_py_policy import RandomPyPolicy
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec, check_arrays_nest
from drivetrain.specs.conform import SpecError
from drivetrain.trajectories.time_step import TimeStep
from tests.fakes import (
    Episodes,
    F,
    L,
    M,
    Playback,
    assert_same,
    batch_lasting,
    lasting,
    unroll,
    zero_policy,
)


def play(env, steps):
    """The fields of the steps after a reset, as lists over time, and the infos."""
    env.reset()
    action = np.zeros(env.batch_size or (), np.int32)
    time_steps, infos = zip(
        *[(env.step(action), env.get_info()) for _ in range(steps)], strict=True
    )
    fields = zip(*time_steps, strict=True)
    return TimeStep(*[np.array(field).tolist() for field in fields]), infos


class Telling(Episodes):
    """Its info is `infos[actions taken]`."""

    def __init__(self, *infos):
        super().__init__([1] * (len(infos) - 1))
        self._infos = infos

    def get_info(self):
        return self._infos[self._time]


class Acting(Episodes):
    def __init__(self, spec):
        super().__init__([0] * 9)
        self._spec = spec

    def action_spec(self):
        return self._spec


def received(wrapper, action):
    wrapper.reset()
    wrapper.step(action)
    return wrapper.actions[-1]


def showing(spec, observation):
    return Playback(TimeStep(F, 0, 1, observation), observation_spec=spec)


class Doubled(wrappers.PyEnvironmentBaseWrapper):
    """A user's wrapper, in the manner of TF-Agents."""

    def _step(self, action):
        time_step = self._env.step(action)
        return time_step._replace(reward=2.0 * np.float64(time_step.reward))


class NoPartialSteps(BatchedPyEnvironment):
    can_step_rows = False


class Unstable(RuntimeError):
    pass


class Failing(Episodes):
    def __init__(self, error):
        super().__init__([1] * 9)
        self._error = error

    def _step(self, action):
        if self._time == 1:
            raise self._error
        return super()._step(action)


def test_attributes_seed_render_and_close_pass_through():
    def frames(wrap):
        env = wrap(suite_gymnasium.load("FrozenLake-v1", render_mode="ansi"))
        env.seed(3)
        return [(env.step(1).observation, env.render("ansi"), env.get_info()) for _ in range(9)]

    assert frames(lambda env: wrappers.TimeLimit(Doubled(env), 50)) == frames(lambda env: env)
    inner = lasting(2)
    with wrappers.EpisodeWrapper(inner, 5) as env:
        assert env.wrapped_env() is inner
        assert env.actions is inner.actions
        assert not hasattr(env, "missing")
    assert inner.closed


def test_a_subclass_is_held_to_the_protocol():
    env = Doubled(lasting(2))
    assert play(env, 3)[0][:2] == ([M, L, F], [2, 2, 0])
    assert env.step(0).reward.dtype == np.float32


def test_a_subclass_that_changes_steps_offers_no_rows():
    class Limit(wrappers.TimeLimit):
        def _step(self, action):
            return super()._step(action)

    for env in (Doubled(batch_lasting(2, 2)), Limit(batch_lasting(2, 2), 3)):
        assert not env.can_step_rows
        assert not env.can_reset_rows
        with pytest.raises(NotImplementedError, match="cannot step chosen rows"):
            env.step_rows([0, 0], np.array([True, False]))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("TimeLimit", [3]),
        ("ActionRepeat", [2]),
        ("EpisodeWrapper", [3]),
        ("EndOnSuccessWrapper", ["won"]),
        ("EndOnExceptionWrapper", [Unstable]),
    ],
)
def test_a_batch_without_rows_is_refused_on_construction(name, arguments):
    with pytest.raises(ValueError, match=f"{name} needs a batch that can .* Playback cannot"):
        getattr(wrappers, name)(Playback(rows=2), *arguments)


@pytest.mark.parametrize("count", [0, -1, 2.5, None, float("inf")])
@pytest.mark.parametrize("name", ["TimeLimit", "ActionRepeat", "EpisodeWrapper", "HistoryWrapper"])
def test_bad_counts_are_refused(name, count):
    with pytest.raises(ValueError, match="must be an integer of at least 1"):
        getattr(wrappers, name)(lasting(2), count)


def test_gin_reaches_a_wrapper_but_not_those_inside_another():
    gin.parse_config("drivetrain.TimeLimit.duration = 1\ndrivetrain.ActionRepeat.times = 9")
    assert play(wrappers.TimeLimit(lasting(9)), 2)[0].step_type == [L, F]
    assert play(wrappers.EpisodeWrapper(lasting(9), 2), 2)[0].step_type == [M, L]
    for name in wrappers.__all__:
        assert gin.get_configurable(f"drivetrain.{name}")


@pytest.mark.parametrize(("length", "discount"), [(9, 1), (2, 0)])
def test_time_limit_cuts_short_and_termination_wins_a_tie(length, discount):
    steps, _ = play(wrappers.TimeLimit(lasting(length), 2), 5)
    assert steps.step_type == [M, L, F, M, L]
    assert steps.discount == [1, discount, 1, 1, discount]
    assert steps.observation == [1, 2, 100, 101, 102]


@pytest.mark.parametrize("batch", [BatchedPyEnvironment, NoPartialSteps])
def test_time_limit_3_around_a_batch_whose_row_0_ends_after_one_step(batch):
    env = wrappers.TimeLimit(batch([lasting(1), lasting(9)]), 3)
    steps = unroll(env, zero_policy(), 4).next_time_step
    assert steps.step_type.tolist() == [[L, F, L, F], [M, M, L, F]]
    assert steps.observation.tolist() == [[1, 100, 101, 200], [1, 2, 3, 100]]


def test_repeat_3_on_a_4_step_episode():
    steps, _ = play(wrappers.ActionRepeat(lasting(4), 3), 3)
    assert steps == ([M, L, F], [3, 1, 0], [1, 0, 1], [3, 4, 100])


def test_repeat_multiplies_discounts_and_adds_vector_rewards():
    steps = [TimeStep(kind, [1, -2], 0.5, 0) for kind in (F, M, M, L)]
    inner = Playback(*steps, reward_spec=ArraySpec((2,), np.float32))
    assert play(wrappers.ActionRepeat(inner, 3), 1)[0][:3] == ([L], [[3, -6]], [0.125])


def test_a_metric_of_2_0_0_sums_to_2():
    inner = Telling({"hits": 50}, {"hits": 2}, {"hits": 0}, {"hits": 0}, {})
    _, [info] = play(wrappers.EpisodeWrapper(inner, 9, action_repeat=3), 1)
    metrics = {"sum_reward": 3, "length": 3, "hits": 2}
    assert info == {"hits": 0, "steps": 3, "truncation": False, "episode_metrics": metrics}


def test_two_episodes_of_rewards_5_1_both_total_6():
    steps, infos = play(wrappers.EpisodeWrapper(Episodes([5, 1]), 9), 5)
    assert steps.step_type == [M, L, F, M, L]
    assert [info["episode_metrics"]["sum_reward"] for info in infos] == [5, 6, 0, 5, 6]
    assert [info["episode_metrics"]["length"] for info in infos] == [1, 2, 0, 1, 2]


def test_totals_outlast_the_end_of_a_run():
    env, infos = wrappers.EpisodeWrapper(Episodes([1, 2, 4]), 9), []
    driver = PyDriver(env, zero_policy(), [], info_observers=[infos.append])
    _, time_step, _ = driver.unroll(env.reset(), (), 2)
    assert driver.unroll(time_step, (), 1)[1].is_last()
    assert infos[-1]["episode_metrics"] == {"sum_reward": 7, "length": 3}


@pytest.mark.parametrize(
    ("inner", "truncation"),
    [(lasting(9), True), (lasting(5), False), (lasting(5, truncated=True), True)],
)
def test_episode_length_counts_inner_steps(inner, truncation):
    steps, infos = play(wrappers.EpisodeWrapper(inner, 5, action_repeat=3), 3)
    assert steps[:3] == ([M, L, F], [3, 2, 0], [1, truncation, 1])
    assert [info["steps"] for info in infos] == [3, 5, 0]
    assert [info["truncation"] for info in infos] == [False, truncation, False]


def test_whatever_is_numeric_is_summed():
    info = {"hit": True, "small": np.uint8(200), "arm": {"force": [1, 2]}, "length": 40}
    info |= {"word": "a", "nothing": None, "ragged": [[1], [1, 2]]}
    _, infos = play(wrappers.EpisodeWrapper(Telling({}, info, info | {"late": 3}), 9), 3)
    sums = {"hit": 2.0, "small": 400.0, "arm": {"force": np.array([2.0, 4.0])}, "late": 3.0}
    assert_same(infos[1]["episode_metrics"], {"sum_reward": 2.0, "length": 2, **sums})
    assert infos[2]["episode_metrics"] == {"sum_reward": 0, "length": 0}


def test_nested_rewards_and_infos_that_are_no_dicts_are_summed():
    inner = Telling(*[collections.namedtuple("Info", "cost")(2)] * 3)
    assert play(wrappers.EpisodeWrapper(inner, 9), 2)[1][1]["episode_metrics"]["cost"] == 4
    steps = [TimeStep(kind, (1, 3), 1, 0) for kind in (F, M, M)]
    inner = Playback(*steps, reward_spec=(ArraySpec((), np.float32),) * 2)
    metrics = play(wrappers.EpisodeWrapper(inner, 9), 2)[1][1]["episode_metrics"]
    assert metrics["sum_reward"] == {0: 2, 1: 6}


PUSH = BoundedArraySpec((2,), np.float32, [0, -4], [1, 4])
GEAR = BoundedArraySpec((), np.int32, 0, 2)


def test_clip():
    env = wrappers.ActionClipWrapper(Acting((PUSH, GEAR, ArraySpec((), np.float32))))
    expected = np.float32([1, -4]), np.int32(2), np.float32(99)
    assert_same(received(env, ([7, -np.inf], 5, 99)), expected)
    with pytest.raises(SpecError, match=r"action\[0\]: expected shape \(2,\)"):
        env.step((0.5, 1, 0))


@pytest.mark.parametrize(
    ("push", "expected"), [([-1, 1], [0, 4]), ([0, 0.5], [0.5, 2]), ([9, -np.inf], [1, -4])]
)
def test_rescale(push, expected):
    env = wrappers.ActionRescaleWrapper(Acting((PUSH, GEAR)))
    assert env.action_spec() == (BoundedArraySpec((2,), np.float32, -1, 1), GEAR)
    assert_same(received(env, (push, 2)), (np.float32(expected), np.int32(2)))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (ArraySpec((), np.float32), "finite bounds"),
        (BoundedArraySpec((), np.float32, 0, np.inf), "finite bounds"),
        (GEAR, "no float action"),
    ],
)
def test_rescale_refuses_what_has_no_range(spec, message):
    with pytest.raises(ValueError, match=message):
        wrappers.ActionRescaleWrapper(Acting(spec))


def test_flatten_actions():
    inner = Acting({"push": PUSH, "gear": GEAR})
    with pytest.raises(ValueError, match="choose a flat_dtype"):
        wrappers.FlattenActionWrapper(inner)
    env = wrappers.FlattenActionWrapper(inner, np.float32)
    assert env.action_spec() == BoundedArraySpec((3,), np.float32, [0, 0, -4], [2, 1, 4])
    assert_same(received(env, [1.7, 0.5, 3]), {"gear": np.int32(2), "push": np.float32([0.5, 3])})


def test_flatten_observations():
    spec = collections.OrderedDict(z=ArraySpec((2, 2), np.uint8), a=PUSH)
    observation = {"z": [[1, 2], [3, 4]], "a": [0.5, -1]}
    env = wrappers.FlattenObservationsWrapper(showing(spec, observation))
    assert_same(env.reset().observation, np.float32([0.5, -1, 1, 2, 3, 4]))
    env = wrappers.FlattenObservationsWrapper(showing(spec, observation), ["a"])
    assert env.observation_spec() == PUSH
    assert_same(env.reset().observation, np.float32([0.5, -1]))
    with pytest.raises(ValueError, match=r"keys from \['z', 'a'\], got \['b'\]"):
        wrappers.FlattenObservationsWrapper(showing(spec, observation), ["b"])


def test_one_hot_starts_at_the_minimum_and_spares_other_keys():
    spec = {"cells": BoundedArraySpec((2,), np.int8, [-1, 5], [1, 6]), "gear": GEAR}
    env = wrappers.OneHotObservationWrapper(
        showing(spec, {"cells": [1, 5], "gear": 1}), keys=["cells"]
    )
    expected = {"cells": np.float32([[0, 0, 1], [1, 0, 0]]), "gear": np.int32(1)}
    assert_same(env.reset().observation, expected)


def test_one_hot_refuses_what_it_cannot_encode():
    with pytest.raises(SpecError, match="observation: expected a value from 0 to 2, got 3"):
        wrappers.OneHotObservationWrapper(showing(GEAR, 3)).reset()
    with pytest.raises(ValueError, match="no bounded integer"):
        wrappers.OneHotObservationWrapper(lasting(1))
    with pytest.raises(ValueError, match="too many"):
        wrappers.OneHotObservationWrapper(showing(BoundedArraySpec((), np.int64), 0))


@pytest.mark.parametrize(
    ("tile", "expected"),
    [(False, [[0, 0, 100], [0, 100, 101]]), (True, [[100, 100, 100], [100, 100, 101]])],
)
def test_history_never_crosses_an_episode(tile, expected):
    steps, _ = play(wrappers.HistoryWrapper(lasting(3), 3, tile_first_step_obs=tile), 5)
    assert steps.observation[2:] == [[1, 2, 3], *expected]


def test_history_of_actions():
    env = wrappers.HistoryWrapper(lasting(2), 2, include_actions=True)
    actions = [env.step(action).observation["action"].tolist() for action in (6, 7, 8, None)]
    assert actions == [[0, 0], [0, 7], [7, 8], [0, 0]]


def test_info_values_join_the_observation():
    env = wrappers.InfoToObservationWrapper(
        Telling({}, {"fuel": 0}, {"fuel": "low"}), {"fuel": 9.0}
    )
    assert_same(env.reset().observation, {"observation": np.int32(0), "fuel": np.float32(9)})
    assert_same(env.step(0).observation, {"observation": np.int32(1), "fuel": np.float32(0)})
    with pytest.raises(SpecError, match=r"info\['fuel'\]: expected a number"):
        env.step(0)
    with pytest.raises(ValueError, match="already has the keys"):
        wrappers.InfoToObservationWrapper(env, {"fuel": 0})


def test_a_bad_info_value_is_blamed_on_its_row():
    batch = BatchedPyEnvironment([Telling({}, {}), Telling({"lives": 2.5}, {})])
    with pytest.raises(SpecError, match=r"info\['lives'\] in row 1"):
        wrappers.InfoToObservationWrapper(batch, {"lives": 0}).reset()


@pytest.mark.parametrize("test", ["won", lambda time_step, _: time_step.observation % 2 == 0])
def test_success_terminates_but_not_on_first(test):
    inner = Telling({"won": True}, {}, {"won": True}, {})
    steps, infos = play(wrappers.EndOnSuccessWrapper(inner, test), 4)
    assert steps == ([M, L, F, M], [1, 1, 0, 1], [1, 0, 1, 1], [1, 2, 100, 101])
    assert [info["is_success"] for info in infos] == [False, True, False, False]


@pytest.mark.parametrize("exceptions", [Unstable, "Unstable", [KeyError, "RuntimeError"]])
def test_a_named_exception_ends_the_episode(exceptions, caplog):
    env = wrappers.EndOnExceptionWrapper(Failing(Unstable("boom")), exceptions, reward=-5)
    steps, infos = play(env, 4)
    assert steps == ([M, L, F, M], [1, -5, 0, 1], [1, 0, 1, 1], [1, 1, 100, 101])
    assert [info["simulator_error"] for info in infos] == [False, True, False, False]
    assert "boom" in caplog.text


@pytest.mark.parametrize("error", [KeyError("other"), SpecError("reward", "a number", "None")])
def test_other_exceptions_pass(error):
    with pytest.raises(type(error)):
        play(wrappers.EndOnExceptionWrapper(Failing(error), ValueError), 2)


TF_AGENTS_SCRIPT = """
import sys
from drivetrain.environments import wrappers
assert "tensorflow" not in sys.modules

from tf_agents.environments import test_envs, wrappers as theirs

def observations(module):
    env = module.TimeLimit(module.ActionRepeat(test_envs.CountingEnv(9), 2), 3)
    env = module.HistoryWrapper(env, 2, include_actions=True)
    steps = [env.step(env.action_spec().maximum) for _ in range(9)]
    return [(int(s.step_type), {k: v.tolist() for k, v in s.observation.items()}) for s in steps]

assert observations(wrappers) == observations(theirs), observations(wrappers)
"""


def test_a_tf_agents_environment_gives_what_its_own_wrappers_give():
    if not importlib.util.find_spec("tf_agents"):
        pytest.skip("TF-Agents is not installed.")
    environment = os.environ | {"TF_USE_LEGACY_KERAS": "1"}
    subprocess.run([sys.executable, "-c", TF_AGENTS_SCRIPT], env=environment, check=True)


@pytest.mark.parametrize("include_actions", [False, True])
def test_history_leaves_the_latest_action_mask_unstacked(include_actions):
    env, plain = (
        wrappers.HistoryWrapper(ConnectFour(seed=0), 2, include_actions),
        ConnectFour(seed=0),
    )
    policy = RandomPyPolicy(
        env.time_step_spec(),
        env.action_spec(),
        seed=0,
        observation_and_action_constraint_splitter=MaskFromKey(),
    )
    time_step, expected = env.reset(), plain.reset()
    for _ in range(200):
        shown = time_step.observation
        assert check_arrays_nest(shown, env.observation_spec())
        np.testing.assert_array_equal(shown["action_mask"], expected.observation["action_mask"])
        boards = (shown["observation"] if include_actions else shown)["board"]
        np.testing.assert_array_equal(boards[-1], expected.observation["board"])
        action = policy.action(time_step).action
        time_step, expected = env.step(action), plain.step(action)
