import pytest

from drivetrain.environments.built_in.scripted_environment import ScriptedEnvironment
from tests.fakes import F, L, M


def test_the_script_repeats():
    env = ScriptedEnvironment("fml FT", rewards=[0, 5, 1, 0, -2])
    expected = [(F, 0, 1, 0), (M, 5, 1, 1), (L, 1, 0, 2), (F, 0, 1, 3), (L, -2, 1, 4)]
    assert [tuple(env.step(0)) for _ in range(10)] == expected * 2
    assert env.render() == "fmlf[t]"


def test_by_default_each_action_pays_one():
    env = ScriptedEnvironment()
    assert [env.step(0).reward for _ in range(5)] == [0, 1, 1, 1, 0]


def test_a_reset_skips_to_the_next_episode():
    env = ScriptedEnvironment("fmlflft")
    assert [env.reset().observation for _ in range(4)] == [0, 3, 5, 0]


@pytest.mark.parametrize(
    ("script", "rewards", "message"),
    [
        ("", None, "a string such as 'fmml'"),
        ([0, 2], None, "a string such as 'fmml'"),
        ("ml", None, "the episode 'ml'"),
        ("flfm", None, "the episode 'fm'"),
        ("fxl", None, "the episode 'fxl'"),
        ("fll", None, "the episode 'fll'"),
        ("fl", [1], "rewards must be 2 numbers"),
        ("fl", [1, 1], r"rewards\[0\] must be 0"),
        ("fl", [0, None], r"rewards\[1\] must be a number"),
    ],
)
def test_bad_arguments(script, rewards, message):
    with pytest.raises(ValueError, match=message):
        ScriptedEnvironment(script, rewards=rewards)
