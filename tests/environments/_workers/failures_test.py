import functools
import os
import signal

import numpy as np
import pytest

from drivetrain.environments import suite_gymnasium
from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment, WorkerError
from drivetrain.specs.conform import SpecError
from tests.environments import worker_fakes as fakes
from tests.environments.worker_fakes import Faulty, all_end, process_ids
from tests.fakes import F, L, M, assert_same


def batch(*lengths, num_workers=2, **options):
    rows = [functools.partial(Faulty, length) for length in lengths]
    env = ParallelPyEnvironment(rows, num_workers=num_workers, **options)
    env.reset()
    return env


def columns(time_step):
    return [field.tolist() for field in time_step]


def flags(env):
    return env.get_info().get("worker_restarted", np.zeros(env.batch_size, bool)).tolist()


def timeout_for(fault):
    return 1 if fault in (fakes.SLEEP, fakes.HOLD_THE_GIL) else None


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (fakes.RAISE, "raised KeyError: 'the simulator broke'.*in _misbehave.*in row 3"),
        (fakes.ODD_ERROR, "raised OddError: this and that.*in _misbehave"),
        (fakes.KILL, "was killed by SIGKILL"),
        (fakes.FORK_AND_DIE, "was killed by SIGKILL"),
        (fakes.SEGFAULT, "was killed by SIGSEGV.*in _misbehave"),
        (fakes.EXIT, "exited with status 3"),
        (fakes.HOLD_THE_GIL, "did not answer within 1 s.*in _misbehave"),
    ],
)
def test_a_failure_names_the_worker_its_rows_and_the_cause(fault, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # For any core file.
    env = batch(9, 9, 9, 9, step_timeout=timeout_for(fault))
    pids = process_ids(env)
    with pytest.raises(WorkerError, match=rf"(?s)^Worker 1 \(rows 2 to 3\) {message}") as caught:
        env.step([0, 0, 0, fault])
    assert (caught.value.worker, caught.value.rows) == (1, range(2, 4))
    assert isinstance(caught.value.__cause__, KeyError) == (fault == fakes.RAISE)
    assert all_end(pids)
    with pytest.raises(ValueError, match="closed by an earlier WorkerError"):
        env.reset()


def test_a_spec_error_names_the_row_in_the_whole_batch_and_is_never_restarted():
    with pytest.raises(SpecError, match="reward in row 3: expected a finite") as caught:
        batch(9, 9, 9, 9, max_restarts=5).step([0, 0, 0, fakes.NAN])
    assert caught.value.row == 3


@pytest.mark.parametrize("fault", [fakes.RAISE, fakes.KILL, fakes.SLEEP])
def test_a_restart_cuts_running_episodes_short_and_leaves_other_rows_alone(fault):
    with batch(9, 9, 9, 9, 2, 9, max_restarts=1, step_timeout=timeout_for(fault)) as env:
        env.step([0] * 6)
        assert env.step([0] * 6).step_type.tolist() == [M, M, M, M, L, M]
        with pytest.warns(RuntimeWarning, match=r"Restart 1 of 1: Worker 1 \(rows 3 to 5\)"):
            step_type, reward, discount, observation = columns(env.step([0] * 5 + [fault]))
        assert step_type == [M, M, M, L, F, L]
        assert reward == [1, 1, 1, 0, 0, 0]
        assert discount == [1] * 6
        assert observation == [3, 3, 3, 2, 0, 2]
        assert flags(env) == [False] * 3 + [True] * 3

        step_type, _, _, observation = columns(env.step([0] * 6))
        assert (step_type, observation) == ([M, M, M, F, M, F], [4, 4, 4, 0, 1, 0])
        assert "worker_restarted" not in env.get_info()
        assert env.step([0] * 6).observation.tolist() == [5, 5, 5, 1, 2, 1]

        with pytest.raises(WorkerError, match="No restarts are left"):
            env.step([fakes.KILL] + [0] * 5)


@pytest.mark.filterwarnings("ignore:Restart")
class TestRestarts:
    def test_two_workers_fail_in_one_step(self):
        with batch(9, 9, max_restarts=2) as env:
            assert env.step([fakes.KILL, fakes.RAISE]).step_type.tolist() == [L, L]
            assert env.step([0, 0]).step_type.tolist() == [F, F]

    def test_a_row_that_is_held_back_ends_when_it_next_steps(self):
        with batch(9, 9, num_workers=1, max_restarts=1) as env:
            env.step([0, 0])
            first, second = np.array([True, False]), np.array([False, True])
            step = env.step_rows([fakes.KILL, 0], first)
            assert (columns(step), flags(env)) == ([[L, M], [0, 1], [1, 1], [1, 1]], [True, False])
            snapshot = env.snapshot()
            for _ in range(2):
                assert env.reset_rows(first).step_type.tolist() == [F, M]
                step = env.step_rows([0, 0], second)
                assert columns(step) == [[F, L], [0, 0], [1, 1], [0, 1]]
                assert flags(env) == [False, True]
                assert env.step([0, 0]).step_type.tolist() == [M, F]
                env.restore(snapshot)

    def test_a_death_between_steps_is_survived_whichever_call_finds_it(self):
        with batch(9, 9, max_restarts=2) as env:
            env.step([0, 0])
            os.kill(env.get_info()["pid"][1], signal.SIGKILL)
            assert env.get_info()["_pid"].tolist() == [True, False]
            assert columns(env.step([0, 0])) == [[M, L], [1, 0], [1, 1], [2, 1]]
            assert flags(env) == [False, True]
            os.kill(env.get_info()["pid"][0], signal.SIGKILL)
            assert env.reset().step_type.tolist() == [F, F]
            assert flags(env) == [True, False]
            assert env.step([0, 0]).step_type.tolist() == [M, M]

    def test_a_replacement_that_fails_to_start_uses_up_a_restart(self, tmp_path):
        def fails_the_second_time():
            attempt = len(list(tmp_path.iterdir()))
            (tmp_path / str(attempt)).touch()
            return 1 / 0 if attempt == 1 else Faulty()

        with ParallelPyEnvironment([fails_the_second_time], max_restarts=2) as env:
            env.reset()
            assert env.step([fakes.KILL]).is_last().all()
            env.reset()
            with pytest.raises(WorkerError, match="No restarts are left"):
                env.step([fakes.KILL])

    def test_replacements_play_new_episodes_and_the_same_ones_in_every_run(self):
        def cartpole(seed):
            env = suite_gymnasium.load("CartPole-v1", seed=seed)
            env.get_info = lambda: {"pid": os.getpid()}
            return env

        def starts(seed):
            rows = [functools.partial(cartpole, seed + row) for row in range(2)]
            with ParallelPyEnvironment(rows, num_workers=1, max_restarts=2) as env:
                seen = [env.reset().observation]
                for _ in range(2):
                    os.kill(env.get_info()["pid"][0], signal.SIGKILL)
                    assert env.step([0, 0]).is_last().all()
                    seen.append(env.step([0, 0]).observation)
            return np.concatenate(seen)

        run = starts(0)
        assert_same(starts(0), run)
        assert len(np.unique([*run, *starts(10)], axis=0)) == 12
