"""`from_arrays`, on logs as pandas, D4RL and d3rlpy hold them."""

import numpy as np
import pytest
from gymnasium import spaces

from drivetrain.recordings import from_arrays
from drivetrain.recordings.audit import audit

LOG = {
    "observations": np.float32([0, 1, 2, 7, 8]),
    "actions": [0, 1, 0, 1, 0],
    "rewards": [1, 2, 3, 4, 5],
    "terminated": [0, 0, 1, 0, 0],
    "truncated": [0, 0, 0, 0, 1],
    "action_spec": spaces.Discrete(2),
}
NEXT = {"next_observations": [1, 2, 3, 8, 9]}
WHOLE = [([0, 1, 2, 3], [1, 2, 3], True), ([7, 8, 9], [4, 5], False)]


def episodes(folder, **changes):
    """Each one's observations, rewards and whether it terminated."""
    recording = from_arrays(folder / "data", **LOG | changes)
    assert audit(recording).problems == []
    return [
        (x.observation.ravel().tolist(), x.reward[:-1].tolist(), x.is_terminal[-1])
        for x in recording.rlds_episodes()
    ]


def test_an_action_without_a_next_observation_is_dropped_only_on_request(tmp_path):
    with pytest.raises(ValueError, match=r"row 4.*drop_last_action"):
        episodes(tmp_path)
    assert not list(tmp_path.iterdir())
    kept = episodes(tmp_path, drop_last_action=True)
    assert kept == [([0, 1, 2, 2], [1, 2, 3], True), ([7, 8], [4], False)]


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"truncated": None},  # The last episode has no end.
        {"truncated": [0, 0, 1, 0, 1]},  # A termination wins.
        {x: np.float32(LOG[x])[:, None] for x in ("actions", "rewards", "terminated")},
    ],
)
def test_with_next_observations_every_step_is_kept(tmp_path, form):
    assert episodes(tmp_path, **NEXT | form) == WHOLE


def test_a_jump_that_no_flag_marks_is_never_a_transition(tmp_path):
    with pytest.warns(UserWarning, match="first in row 2"):
        kept = episodes(tmp_path, terminated=None, **NEXT)
    assert kept == [([0, 1, 2, 3], [1, 2, 3], False), WHOLE[1]]


def test_a_shifted_column_is_refused(tmp_path):
    with pytest.raises(ValueError, match="shifted by a row"):
        episodes(
            tmp_path,
            terminated=None,
            truncated=LOG["terminated"],
            next_observations=[1, 2, 7, 8, 9],
        )


def test_a_table_with_gaps_where_episodes_end(tmp_path):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"x": [0, 1, 2, 7, 8], "gear": [1, 0, 1, 0, 1], "run": list("aaabb")})
    table["reward"] = pandas.array([1, 2, 3, 4, None], "Int64")
    seen = table[["x", "gear"]]
    space = spaces.Dict(x=spaces.Box(0, 9, (1,)), gear=spaces.Discrete(2))
    log = LOG | {"observations": seen, "rewards": table.reward, "observation_spec": space}
    log |= {"next_observations": seen.groupby(table.run).shift(-1), "drop_last_action": True}
    batch = from_arrays(tmp_path / "data", **log).episode_batch()
    assert batch.lengths.tolist() == [3, 1]
    assert batch.observations["x"].tolist() == [[0], [1], [2], [7]]
    assert batch.last_observations["gear"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"actions": [0, 1]}, "actions has 2 rows, and rewards 5"),
        ({"observations": np.arange(6.0)}, "6 rows.*as next_observations"),
        ({"observations": [0, np.nan, 2, 7, 8]}, "observations has nan in row 1"),
        ({"next_observations": [1, 2, np.inf, 8, 9]}, "next_observations has inf in row 2"),
        ({"rewards": [1, 2, None, 4, 1e99]}, "rewards has nan in row 2.* 2 rows"),
        ({"terminated": [0, 0, np.nan, 0, 0]}, "terminated has nan in row 2"),
        ({"truncated": ["False"] * 5}, "truncated must have numbers"),
        ({"actions": [0, 1, 2, 1, 0]}, "actions has 2 in row 2.*from 0 to 1"),
        ({"actions": [0, 1, 0.5, 1, 0]}, "actions has 0.5 in row 2"),
        ({"actions": np.eye(5)}, r"shape \[5\], and its spec \[\]"),
        ({"terminated": [1, 1, 0, 1, 0]}, "a mask or a discount"),
        ({"rewards": []}, "rewards must have numbers"),
    ],
)
def test_a_faulty_log_gets_one_line_and_leaves_nothing(tmp_path, change, cause):
    with pytest.raises(ValueError, match=cause):
        episodes(tmp_path, **NEXT | change)
    assert not list(tmp_path.iterdir())
