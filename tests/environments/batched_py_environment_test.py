import numpy as np
import pytest

from drivetrain.environments._core.infos import stack_infos
from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
from drivetrain.specs.array_spec import ArraySpec
from drivetrain.specs.conform import SpecError
from drivetrain.trajectories import time_step as ts
from tests import fakes
from tests.fakes import F, L, M


def test_each_row_restarts_by_itself_and_gets_its_own_action():
    env = fakes.batch_lasting(1, 3)
    types = [env.step([time, 10 + time]).step_type for time in range(5)]
    assert np.transpose(types).tolist() == [[F, L, F, L, F], [F, M, M, L, F]]
    assert [row.actions for row in env.envs] == [[1, 3], [11, 12, 13]]


def test_chosen_rows_step_and_reset_alone():
    env = fakes.batch_lasting(5, 5)
    env.reset()
    assert env.step_rows([0, 0], [False, True]).observation.tolist() == [0, 1]
    assert env.reset_rows([True, False]).observation.tolist() == [100, 1]
    assert env.step([0, 0]).observation.tolist() == [101, 2]
    with pytest.raises(ValueError, match="bool mask"):
        env.reset_rows([0, 1])


def test_a_bad_reward_names_its_row():
    env = BatchedPyEnvironment([fakes.Episodes([1]), fakes.Episodes([np.nan])])
    env.reset()
    with pytest.raises(SpecError, match="reward in row 1: expected a finite float32, got nan"):
        env.step([0, 0])


def test_a_bad_observation_names_its_path_and_row():
    spec = {"arm": ArraySpec((2,), np.float32)}
    rows = [fakes.Playback(ts.restart({"arm": np.ones(n)}), observation_spec=spec) for n in (2, 3)]
    with pytest.raises(SpecError) as caught:
        BatchedPyEnvironment(rows).reset()
    assert str(caught.value) == "observation['arm'] in row 1: expected shape (2,), got shape (3,)."


def test_a_bad_action_steps_no_row():
    env = fakes.batch_lasting(5, 5)
    env.reset()
    with pytest.raises(SpecError, match=r"action in row 1: .* got 0\.5"):
        env.step([0, 0.5])
    assert [row.actions for row in env.envs] == [[], []]


def test_any_other_error_notes_its_row():
    env = BatchedPyEnvironment([fakes.Episodes([1]), fakes.Episodes([])])
    env.reset()
    with pytest.raises(IndexError, match="in row 1"):
        env.step([0, 0])


@pytest.mark.parametrize(
    ("envs", "message"),
    [
        ([], "at least one"),
        ([fakes.lasting(1)] * 2, "same environment"),
        ([fakes.batch_lasting(1)], "already batched"),
        ([fakes.lasting(1), fakes.Playback(observation_spec=ArraySpec((), bool))], "Row 1 has"),
    ],
)
def test_rows_that_make_no_batch_are_refused(envs, message):
    with pytest.raises(ValueError, match=message):
        BatchedPyEnvironment(envs)


def test_closing_closes_every_row():
    with fakes.batch_lasting(1, 1) as env:
        assert not env.envs[0].closed
    assert [row.closed for row in env.envs] == [True, True]


def test_sparse_infos_tell_absence_from_zero():
    expected = {"k": np.array([0, 0, 5]), "_k": np.array([False, False, True])}
    fakes.assert_same(stack_infos([{}, {}, {"k": 5}]), expected)
    assert stack_infos([{"k": 0}, {}])["_k"].tolist() == [True, False]


def test_nested_ragged_and_text_infos_are_batched():
    info = stack_infos([{"episode": {"r": 2.0}, "path": [1], "why": "fell"}, {"path": [1, 2]}])
    fakes.assert_same(info["episode"], {"r": np.array([2.0, 0]), "_r": np.array([True, False])})
    assert info["path"].tolist() == [[1], [1, 2]]
    assert info["why"].tolist() == ["fell", None]
