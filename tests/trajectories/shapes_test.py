import numpy as np
import pytest
import tensorflow as tf

from drivetrain.trajectories import masks, padding, returns
from drivetrain.trajectories.episode_batch import EpisodeBatch
from drivetrain.trajectories.trajectory import Trajectory, to_n_step_transition

ONES = np.ones((2, 2), np.float32)
TYPES = np.int32([[0, 1, 2], [0, 1, 2]])
WINDOW = Trajectory(TYPES[:, :-1], ONES, (), (), TYPES[:, 1:], ONES, ONES)
BATCH = EpisodeBatch(
    lengths=[2],
    observations=ONES,
    last_observations=ONES[:1],
    actions=ONES,
    rewards=ONES[0],
    discounts=ONES[0],
)


@pytest.mark.parametrize(
    "call",
    [
        lambda gamma: returns.discounted_returns(WINDOW, gamma=gamma),
        lambda gamma: to_n_step_transition(WINDOW, gamma),
        BATCH.discounted_returns,
    ],
)
@pytest.mark.parametrize(
    ("gamma", "message"),
    [
        (99, "from 0 to 1"),
        (np.nan, "from 0 to 1"),
        (np.array([0.1, 0.9]), "one number"),
        (tf.constant([0.1, 0.9]), "one number"),
    ],
)
def test_gamma_is_one_number_from_0_to_1(call, gamma, message):
    with pytest.raises(ValueError, match=f"gamma must be {message}"):
        call(gamma)


def test_vtrace_refuses_a_negative_cap():
    with pytest.raises(ValueError, match="max_rho must be at least 0"):
        returns.vtrace(WINDOW, ONES, ONES, ONES, gamma=1, max_rho=-1)


def test_a_list_in_place_of_an_array_is_explained():
    with pytest.raises(ValueError, match=r"skill.*make it an array"):
        BATCH.replace(episode_infos={"skill": [4]})


def test_a_leaf_that_is_no_tensor_is_named():
    with pytest.raises(ValueError, match=r"values\['info'\] cannot be made a tensor"):
        padding.split_and_pad_trajectories({"x": ONES, "info": None}, ONES)
    with pytest.raises(ValueError, match="next_values cannot be made a tensor"):
        returns.generalized_advantages(WINDOW, ONES, None, gamma=1, lam=1)


def test_a_mask_of_unknown_rank_is_explained():
    mean = tf.function(masks.masked_mean, input_signature=[tf.TensorSpec(None)] * 2)
    with pytest.raises(ValueError, match="rank of mask must be known"):
        mean(ONES, ONES)
