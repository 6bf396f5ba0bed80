import functools

import numpy as np
import pytest

from drivetrain.environments import suite_gymnasium
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment
from drivetrain.environments.wrappers import ActionMaskWrapper
from drivetrain.specs.conform import SpecError
from tests import masked_environments as parts


def adapted(kind):
    return suite_gymnasium.wrap(kind(), seed=0)


def masks_of(env, steps):
    with env:
        action = np.zeros(env.batch_size or (), np.int64)
        return np.array([env.step(action).observation["action_mask"] for _ in range(steps)])


@pytest.mark.parametrize("kind", [parts.MaskMethod, parts.MaskInInfo])
def test_a_batch_gives_the_masks_of_its_rows(kind):
    alone = masks_of(ActionMaskWrapper(adapted(kind)), 9)
    assert alone[[0, 1, 2, 3, 4, 5, 7, 8]].tolist() == np.eye(3)[[0, 1, 2] * 2 + [0, 1]].tolist()
    batch = BatchedPyEnvironment([adapted(kind), adapted(kind)])
    assert masks_of(ActionMaskWrapper(batch), 9).swapaxes(0, 1).tolist() == [alone.tolist()] * 2


def test_workers_are_asked_for_their_masks():
    batch = ParallelPyEnvironment([functools.partial(adapted, parts.MaskMethod)], num_workers=1)
    alone = masks_of(ActionMaskWrapper(adapted(parts.MaskMethod)), 9)
    assert masks_of(ActionMaskWrapper(batch), 9)[:, 0].tolist() == alone.tolist()


def test_the_parts_of_a_mask_are_joined():
    observation = ActionMaskWrapper(adapted(parts.DialsInInfo)).reset().observation
    assert observation["action_mask"].tolist() == [1, 0, 1, 0, 0]
    assert observation["observation"].tolist() == [0, 0]


def test_a_mask_that_is_missing_or_of_another_size_is_refused():
    with pytest.raises(SpecError, match=r"expected action_masks\(\) on the environment"):
        masks_of(ActionMaskWrapper(adapted(parts.Walk)), 2)
    short = type("Short", (parts.Walk,), {"action_masks": lambda _: [True, False]})
    with pytest.raises(SpecError, match=r"expected 3 entries.*got 2"):
        ActionMaskWrapper(adapted(short)).reset()
