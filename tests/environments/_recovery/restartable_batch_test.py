import gymnasium
import numpy as np
import pytest

from drivetrain.environments import suite_gymnasium
from drivetrain.environments._recovery.restartable_batch import RestartableBatch
from drivetrain.environments.wrappers.base import PyEnvironmentBaseWrapper
from drivetrain.specs import nest
from tests import fakes

F, M, L = 0, 1, 2


class AllAtOnce(PyEnvironmentBaseWrapper):
    """Overriding `_step` takes away the stepping of chosen rows."""

    def _step(self, action):
        return self._env.step(action)


def play(env, count):
    return nest.stack([env.step(np.zeros(env.batch_size, np.int64)) for _ in range(count)], 1)


def lost_at_last_and_mid():
    batch = fakes.batch_lasting(1, 3)
    batch.reset()
    return batch.step(np.zeros(2, np.int64))


@pytest.mark.parametrize(
    ("wrap", "second_row"),
    [
        (lambda batch: batch, [L, F, M, M, L, F]),
        (AllAtOnce, [L, F, M, L, F, M]),
    ],
)
def test_rows_at_last_start_and_the_others_are_truncated(wrap, second_row):
    env, lost_at = RestartableBatch(wrap(fakes.batch_lasting(3, 3)), 0), lost_at_last_and_mid()
    env.take_over(lost_at)
    steps = play(env, 6)
    assert steps.step_type.tolist() == [[F, M, M, L, F, M], second_row]
    assert steps.observation[1, 0] == lost_at.observation[1]
    assert steps.reward[1, :3].tolist() == [0, 0, 1]
    assert steps.discount[1, :2].tolist() == [1, 1]


def test_the_protocol_holds_when_the_unseen_step_ends_an_episode():
    env = RestartableBatch(AllAtOnce(fakes.batch_lasting(3, 1)), 0)
    env.take_over(lost_at_last_and_mid())
    types = play(env, 12).step_type
    np.testing.assert_array_equal(types[:, :-1] == L, types[:, 1:] == F)


def numpy_cartpoles():
    vector = gymnasium.make_vec("CartPole-v1", 8, vectorization_mode="vector_entry_point")
    env = RestartableBatch(suite_gymnasium.wrap(vector, seed=0), 0)
    env.reset()
    return env


def test_a_batch_that_cannot_save_goes_on_with_new_episodes():
    original, restored = numpy_cartpoles(), numpy_cartpoles()
    first = original.current_time_step()
    play(original, 5)
    with pytest.warns(UserWarning, match="cannot save its state"):
        restored.set_state(original.get_state())
    fakes.assert_same(restored.current_time_step(), original.current_time_step())
    steps = play(restored, 3)
    assert steps.step_type.tolist() == [[L, F, M]] * 8
    assert not np.isin(steps.observation[:, 1], first.observation).any()


@pytest.mark.filterwarnings("error")
def test_before_its_first_step_it_goes_on_exactly():
    original, restored = numpy_cartpoles(), numpy_cartpoles()
    restored.set_state(original.get_state())
    fakes.assert_same(play(restored, 30), play(original, 30))


def test_a_batch_that_plays_differently_again_is_truncated():
    def cartpoles(gravity):
        env = RestartableBatch(suite_gymnasium.load("CartPole-v1", batch_size=2, seed=0), 0)
        env.envs[1].gym.unwrapped.gravity = gravity
        env.reset()
        return env

    original, restored = cartpoles(9.8), cartpoles(1.6)
    play(original, 3)
    with pytest.warns(UserWarning, match="truncated: Playing the saved episode again"):
        restored.set_state(original.get_state())
    assert play(restored, 3).step_type.tolist() == [[L, F, M]] * 2
    with pytest.raises(ValueError, match="has 8 rows, not 2"):
        restored.set_state(numpy_cartpoles().get_state())
