import itertools
import weakref

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as hnp

from drivetrain.trajectories.episode_cutter import EpisodeCutter
from tests.fakes import F, L, M, assert_same


def plain_loop(types, next_types):
    """The row and times of each whole episode."""
    found = []
    for row, start in np.argwhere(types == F).tolist():
        end = start
        while next_types[row, end] == M and types[row, end + 1 : end + 2].tolist() == [M]:
            end += 1
        if next_types[row, end] == L:
            found.append((row, list(range(start, end + 1))))
    return found


@given(st.data(), st.integers(1, 3), st.integers(1, 12), st.booleans())
def test_any_step_types_in_any_windows_equal_a_plain_loop(data, rows, width, restore):
    kinds = st.sampled_from([M, M, F, L])
    types, next_types = data.draw(
        hnp.arrays(np.int32, (2, rows, width), elements=kinds, fill=st.nothing())
    )
    cuts = sorted([0, width, *data.draw(st.lists(st.integers(0, width)))])
    times = np.tile(np.arange(width), (rows, 1))
    cutter, found = EpisodeCutter(), []
    for start, stop in itertools.pairwise(cuts):
        at = np.s_[:, start] if stop == start + 1 else np.s_[:, start:stop]
        found += cutter.add(types[at], next_types[at], {"t": times[at]}, times[at] + 1)
        if restore:
            state, cutter = cutter.get_state(), EpisodeCutter()
            cutter.set_state(state)
    assert sorted((e.row, e.steps["t"].tolist()) for e in found) == plain_loop(types, next_types)
    assert all(e.last_observation == e.steps["t"][-1] + 1 for e in found)


def test_it_holds_only_unfinished_episodes():
    cutter, values = EpisodeCutter(), np.array([[1, 2], [7, 8]])
    [episode] = cutter.add([[F, M], [F, M]], [[M, L], [M, M]], values, values[..., None])
    stream = weakref.ref(values)
    del values
    assert stream() is None
    assert_same(tuple(episode), (0, np.array([1, 2]), np.array([2])))
    assert_same(
        cutter.get_state(), {"batch_size": 2, "rows": np.array([1]), "steps": [np.array([7, 8])]}
    )


def test_a_refused_step_loses_nothing():
    cutter = EpisodeCutter()
    cutter.add(F, M, {"x": 1}, 0)
    with pytest.raises(ValueError, match="batch size changed from 1 to 2"):
        cutter.add([M, M], [M, M], {"x": np.zeros(2)}, ())
    with pytest.raises(ValueError, match="structure changed"):
        cutter.add(M, M, {"y": 1}, 0)
    with pytest.raises(ValueError, match=r"steps\['x'\] must start with .*\[1\]"):
        cutter.add([M], [M], {"x": np.zeros(3)}, ())
    assert cutter.add(M, L, {"x": 2}, 0)[0].steps["x"].tolist() == [1, 2]


def test_the_batch_size_may_change_at_a_reset():
    cutter = EpisodeCutter()
    cutter.add([F, F], [M, M], np.array([1, 2]), ())
    assert cutter.add(F, L, 3, ())[0].steps.tolist() == [3]
    assert cutter.get_state()["steps"] == []
