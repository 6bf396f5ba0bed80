import numpy as np
import pytest
import tensorflow as tf

from drivetrain.trajectories import trajectory
from tests import fakes
from tests.fakes import F, L, M


def on_arrays(function, *arguments):
    return function(*arguments)


def in_graph(function, *arguments):
    """Calls `function` traced with every size unknown."""
    signature = tf.nest.map_structure(lambda x: tf.TensorSpec([None] * x.ndim, x.dtype), arguments)
    return tf.function(function, input_signature=signature, autograph=False)(*arguments)


@pytest.fixture(params=[on_arrays, in_graph])
def call(request):
    return request.param


def window(step_types, observations, rewards, discounts):
    """A one-row trajectory. There is one more step type than frames."""
    return trajectory.Trajectory(
        np.int32([step_types[:-1]]),
        {"x": np.int32([observations])},
        -np.int32([observations]),
        (),
        np.int32([step_types[1:]]),
        np.float32([rewards]),
        np.float32([discounts]),
    )


def crossing(end_discount=1):
    discounts = [1, end_discount, 1, 1, 1]
    return window([F, M, L, F, M, M], [10, 11, 12, 50, 51], [2, 4, 0, 8, 16], discounts)


def n_step(frames):
    return trajectory.to_n_step_transition(frames, gamma=0.5)


@pytest.mark.parametrize(
    ("build", "step_type", "next_type", "first_mid_last_boundary"),
    [
        (trajectory.first, F, M, [1, 0, 0, 0]),
        (trajectory.mid, M, M, [0, 1, 0, 0]),
        (trajectory.last, M, L, [0, 0, 1, 0]),
        (trajectory.single_step, F, L, [1, 0, 1, 0]),
        (trajectory.boundary, L, F, [0, 0, 0, 1]),
    ],
)
@pytest.mark.parametrize("outer", [(), (2,)])
def test_builders(call, build, step_type, next_type, first_mid_last_boundary, outer):
    x = np.ones(outer)
    step = call(build, {"x": x}, x, (), x, x)
    types = np.full(outer, step_type, np.int32), np.full(outer, next_type, np.int32)
    expected = types[0], {"x": x}, x, (), types[1], np.float32(x), np.float32(x)
    fakes.assert_same(step, trajectory.Trajectory(*expected))
    flags = step.is_first(), step.is_mid(), step.is_last(), step.is_boundary()
    assert [np.all(flag) for flag in flags] == first_mid_last_boundary


@pytest.mark.parametrize("types", [[F, L], [F, M, M, L]])
def test_from_episode(call, types):
    x = np.arange(len(types) - 1.0)
    episode = call(trajectory.from_episode, x, x, (), x)
    fakes.assert_same(episode.step_type, np.int32(types[:-1]))
    fakes.assert_same(episode.next_step_type, np.int32(types[1:]))
    fakes.assert_same(episode.discount, np.ones(len(x), np.float32))


def test_from_episode_names_a_field_of_another_length():
    with pytest.raises(ValueError, match=r"episode\.action .*\[3\], but has shape \[2\]"):
        trajectory.from_episode(np.ones(3), np.ones(2), (), np.ones(3))


def test_to_transition_undoes_from_transition(call):
    transition = call(trajectory.to_transition, crossing())
    all_but_last = tf.nest.map_structure(lambda x: x[:, :-1], crossing())
    fakes.assert_same(trajectory.from_transition(*transition), all_but_last)
    fakes.assert_same(transition.next_time_step.observation, {"x": np.int32([[11, 12, 50, 51]])})


def test_to_transition_with_the_next_steps_given(call):
    now, then = (trajectory.mid(x, x, (), x, x) for x in (np.zeros(2), np.ones(2)))
    transition = call(trajectory.to_transition, now, then)
    fakes.assert_same(transition.next_time_step.observation, np.ones(2))
    fakes.assert_same(trajectory.from_transition(*transition), now)


@pytest.mark.parametrize(
    ("frames", "step_type", "reward", "discount", "observation"),
    [
        (crossing(end_discount=1), L, 4, 0.5, 12),
        (crossing(end_discount=0), L, 4, 0, 12),
        (window([M] * 5, [1, 2, 3, 4], [2, 4, 8, 99], [1, 0.5, 1, 0]), M, 5, 0.125, 4),
        (window([M, L, F], [1, 2], [3, 0], [1, 1]), L, 3, 1, 2),
        (window([L, F, M, M], [1, 2, 3], [0, 5, 5], [1, 1, 1]), F, 0, 1, 2),
    ],
    ids=["truncated", "terminated", "no end", "one step", "from a boundary"],
)
def test_n_step_stops_at_the_end_of_an_episode(
    call, frames, step_type, reward, discount, observation
):
    start, action_step, end = call(n_step, frames)
    fakes.assert_same(start.observation["x"], frames.observation["x"][:, 0])
    fakes.assert_same(action_step.action, frames.action[:, 0])
    fakes.assert_same(end.step_type, np.int32([step_type]))
    fakes.assert_same((end.reward, end.discount), (np.float32([reward]), np.float32([discount])))
    fakes.assert_same(end.observation["x"], np.int32([observation]))


def test_n_step_rows_stop_apart_with_vector_rewards(call):
    frames = fakes.unroll(fakes.batch_lasting(1, 2, 9), fakes.zero_policy(), 4).trajectory
    frames = frames.replace(reward=frames.reward[..., None] * np.float32([1, -2]))
    end = call(n_step, frames).next_time_step
    fakes.assert_same(end.reward, np.float32([[1, -2], [1.5, -3], [1.75, -3.5]]))
    fakes.assert_same(end.observation, np.int32([1, 2, 3]))


@pytest.mark.parametrize("convert", [trajectory.to_transition, n_step])
def test_a_window_needs_two_axes_and_two_frames(convert):
    with pytest.raises(ValueError, match="must have rank 2"):
        convert(tf.nest.map_structure(lambda x: x[0], crossing()))
    with pytest.raises(ValueError, match="at least 2 frames"):
        convert(tf.nest.map_structure(lambda x: x[:, :1], crossing()))


def test_from_episode_needs_a_time_axis(call):
    with pytest.raises(ValueError, match="with a time axis"):
        call(trajectory.from_episode, np.ones(()), (), (), np.ones(()))


def test_a_boundary_starts_on_last_or_leads_to_first(call):
    def is_boundary(step_type, next_type):
        return trajectory.Trajectory(step_type, (), (), (), next_type, (), ()).is_boundary()

    flags = call(is_boundary, np.int32([L, L, L, F, F, M]), np.int32([F, M, L, F, L, M]))
    assert np.asarray(flags).tolist() == [1, 1, 1, 1, 0, 0]
