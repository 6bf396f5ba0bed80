"""dm_env's looser habits, and the loaders."""

import collections
import sys

import dm_env
import numpy as np
import pytest
from dm_env import specs

from drivetrain.environments import suite_dm_env
from drivetrain.specs.array_spec import zeros_nest
from drivetrain.specs.conform import SpecError
from tests.fakes import F, L, M, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*(precision lowered|DISPLAY)")
START, EMPTY = dm_env.restart(0.0), dm_env.termination(None, 9.0)


class Scripted(dm_env.Environment):
    def __init__(self, resets, steps=()):
        self.resets, self.steps, self.actions = iter(resets), iter(steps), []

    def observation_spec(self):
        return specs.Array((), np.float64)

    def action_spec(self):
        return collections.OrderedDict(z=specs.DiscreteArray(3), a=specs.Array((1,), float))

    def reset(self):
        return next(self.resets)

    def step(self, action):
        self.actions.append(action)
        return next(self.steps)


def play(env, count):
    return [env.step(zeros_nest(env.action_spec())) for _ in range(count)]


def test_rewards_discounts_and_one_step_episodes():
    steps = (
        dm_env.transition(2, 1.0, 0.25),
        dm_env.truncation(3, 2.0, 0.5),
        dm_env.termination(4, 3),
    )
    got = play(suite_dm_env.wrap(Scripted([START] * 2, steps)), 5)
    assert got == [(F, 0, 1, 0), (M, 2, 0.25, 1), (L, 3, 0.5, 2), (F, 0, 1, 0), (L, 4, 0, 3)]
    dtypes = {tuple(field.dtype.name for field in step) for step in got}
    assert dtypes == {("int32", "float32", "float32", "float64")}


def test_dict_actions_are_cast_to_their_specs():
    env = suite_dm_env.wrap(Scripted([START], [dm_env.transition(0, 0)]))
    assert type(env.action_spec()) is dict
    env.reset()
    env.step({"a": [1], "z": 2})
    assert_same(env.actions, [{"a": np.float64([1]), "z": np.int32(2)}])


def test_empty_episodes_are_skipped_up_to_a_limit():
    assert suite_dm_env.wrap(Scripted([EMPTY] * 99 + [START])).reset() == (F, 0, 1, 0)
    with pytest.raises(RuntimeError, match="gave LAST 100 times"):
        suite_dm_env.wrap(Scripted([EMPTY] * 100 + [START])).reset()


@pytest.mark.parametrize(
    ("step", "field"),
    [
        (dm_env.transition(None, 0), "reward"),
        (dm_env.transition(0, 0, 1.5), "discount"),
        (dm_env.transition(0, [0, 0]), "observation"),
        (START, "step_type"),
    ],
)
def test_broken_steps_name_their_field(step, field):
    with pytest.raises(SpecError, match=f"^{field}: expected"):
        play(suite_dm_env.wrap(Scripted([START], [step])), 2)


def test_what_cannot_be_done_is_refused():
    with pytest.raises(TypeError, match="got int, which has no reset"):
        suite_dm_env.wrap(3)
    with pytest.raises(NotImplementedError, match="seed it when you build it"):
        suite_dm_env.wrap(Scripted([])).seed(0)


def test_envpools_dm_api_is_refused():
    with pytest.raises(TypeError, match="make_gymnasium"):
        suite_dm_env.wrap(pytest.importorskip("envpool").make_dm("CartPole-v1"))


@pytest.fixture(
    params=["cartpole/0", "catch_noise/0", "memory_size/4", "deep_sea_stochastic/0", None]
)
def load(request):
    if request.param is None:
        pytest.importorskip("dm_control")
        return lambda seed: suite_dm_env.load_dm_control("reacher", "easy", seed=seed)
    pytest.importorskip("bsuite")
    return lambda seed: suite_dm_env.load_bsuite(request.param, seed=seed)


def test_seed_really_reseeds(load, capsys):
    env = load(2**40)
    other = play(env, 61)
    env.seed(1)
    again = [env.reset(), *play(env, 60)]
    assert_same(again, play(load(1), 61))
    with pytest.raises(AssertionError):
        assert_same(again, other)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("steps", [0, 1, 11, 25])
def test_a_snapshot_continues_exactly(load, steps):
    env, other = load(1), load(2)
    play(env, steps)
    play(other, 3)
    other.restore(env.snapshot())
    assert_same(play(other, 40), play(env, 40))


def test_unknown_bsuite_ids_list_the_choices():
    pytest.importorskip("bsuite")
    with pytest.raises(ValueError, match="Try cartpole/0 to cartpole/19"):
        suite_dm_env.load_bsuite("cartpole/20")
    with pytest.raises(ValueError, match="one of bandit, "):
        suite_dm_env.load_bsuite("pole")


def test_unknown_dm_control_names_list_the_choices():
    pytest.importorskip("dm_control")
    with pytest.raises(ValueError, match=r"no domain 'pole'\. It has acrobot"):
        suite_dm_env.load_dm_control("pole", "balance")
    with pytest.raises(ValueError, match="It has balance"):
        suite_dm_env.load_dm_control("cartpole", "walk")


def test_a_missing_package_gives_the_install_command(monkeypatch):
    for name in [name for name in sys.modules if name.partition(".")[0] == "bsuite"]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(ImportError) as caught:
        suite_dm_env.load_bsuite("cartpole/0")
    assert str(caught.value).splitlines()[0] == 'bsuite is not installed. Run: pip install "bsuite"'
