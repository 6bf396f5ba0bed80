import numpy as np
import pytest

from drivetrain.environments import wrappers
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.built_in.scripted_environment import ScriptedEnvironment


class FailsOnItsThirdStep(wrappers.PyEnvironmentBaseWrapper):
    def __init__(self):
        super().__init__(ScriptedEnvironment("fmmml"))

    def _step(self, action):
        if self.current_time_step().observation == 2:
            raise ArithmeticError
        return super()._step(action)

    def get_info(self):
        return {"cost": 1}


@pytest.mark.parametrize("batched", [False, True])
def test_a_failed_step_does_not_add_the_previous_info_again(batched):
    env = BatchedPyEnvironment([FailsOnItsThirdStep()]) if batched else FailsOnItsThirdStep()
    env = wrappers.EpisodeWrapper(wrappers.EndOnExceptionWrapper(env, ArithmeticError), 10)
    for _ in range(4):
        time_step = env.step([0] if batched else 0)
    metrics = env.get_info()["episode_metrics"]
    assert time_step.is_last()
    assert (metrics["length"], metrics["cost"], metrics["simulator_error"]) == (3, 2, 1)


def test_success_is_read_by_row_from_a_list():
    class ListsItsInfo(BatchedPyEnvironment):
        def get_info(self):
            return {"solved": [False, True]}

    batch = ListsItsInfo([ScriptedEnvironment("fmml") for _ in range(2)])
    env = wrappers.EndOnSuccessWrapper(batch, "solved")
    env.reset()
    np.testing.assert_array_equal(env.step([0, 0]).is_last(), [False, True])


def test_a_bare_environment_is_pointed_to_both_adapters():
    with pytest.raises(TypeError, match=r"suite_gymnasium\.wrap.*suite_dm_env\.wrap"):
        wrappers.TimeLimit(object(), 3)
