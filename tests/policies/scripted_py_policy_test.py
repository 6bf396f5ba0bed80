import pytest

from drivetrain.policies.scripted_py_policy import ScriptedPyPolicy
from tests import fakes


def scripted(*script):
    return ScriptedPyPolicy(None, fakes.ACTION, script)


def test_each_row_plays_the_script_from_its_start_in_every_episode():
    env = fakes.batch_lasting(2, 3)
    fakes.unroll(env, scripted((2, 7), (0, 8), (1, 9)), 8)
    assert [row.actions for row in env.envs] == [[7] * 6, [7, 7, 9] * 2]


def test_an_episode_may_not_outlast_the_script():
    with pytest.raises(ValueError, match="longer than the script's 2 actions"):
        fakes.unroll(fakes.lasting(3), scripted((2, 7)), 3)


@pytest.mark.parametrize("action", [-1, 0.5, [1, 2]])
def test_an_action_outside_the_spec_is_refused_at_once(action):
    with pytest.raises(ValueError, match=r"action_script\[1\]: expected"):
        scripted((1, 0), (1, action))
