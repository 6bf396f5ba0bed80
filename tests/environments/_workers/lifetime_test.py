"""Nothing outlives the batch, however it ends."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment
from tests.environments import worker_fakes as fakes
from tests.environments.worker_fakes import Faulty, all_end, eventually, process_ids

PARENT = """
import os, signal, sys, time
from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment
from tests.environments.worker_fakes import *

signal.signal(signal.SIGINT, signal.default_int_handler)
env = ParallelPyEnvironment([lambda: Faulty(folder=sys.argv[1], helper=True)] * 2, num_workers=2)
env.reset()
print(*process_ids(env), flush=True)
"""


@contextlib.contextmanager
def parent(folder, ending):
    """A script that has built a batch, and the ids of the processes that it started."""
    with subprocess.Popen(
        [sys.executable, "-c", PARENT + ending, folder],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            pids = [int(pid) for pid in process.stdout.readline().split()]
            assert len(pids) == 6
            yield process, pids
        finally:
            process.kill()


def test_a_killed_parent_leaves_nothing_even_if_a_worker_is_hung_in_c(tmp_path):
    with parent(tmp_path, "env.step([FINE, HOLD_THE_GIL])") as (process, pids):
        assert eventually((tmp_path / "hung").exists)
        assert all(map(fakes.is_running, pids))
        process.kill()
        assert all_end(pids)
        assert (tmp_path / "closed").exists()


def test_ctrl_c_gives_one_traceback_and_leaves_nothing(tmp_path):
    with parent(tmp_path, "env.step([FINE, SLEEP])") as (process, pids):
        assert eventually((tmp_path / "hung").exists)
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        assert process.communicate(timeout=20)[1].count("KeyboardInterrupt") == 1
        assert all_end(pids)


def test_a_script_that_handles_ctrl_c_keeps_its_workers_and_need_not_close_them(tmp_path):
    ending = (
        "signal.signal(signal.SIGINT, lambda *_: None)\n"
        "os.killpg(0, signal.SIGINT)\n"
        "assert env.step([0, 0]).is_mid().all()\n"
    )
    with parent(tmp_path, ending) as (process, pids):
        assert process.wait(20) == 0
        assert process.stderr.read() == ""
        assert all_end(pids)
        assert (tmp_path / "closed").exists()


def test_forks_of_the_parent_neither_stop_the_workers_nor_keep_them(tmp_path):
    ending = (
        "if not os.fork(): sys.exit()\n"
        "os.wait()\n"
        "assert env.step([0, 0]).is_mid().all()\n"
        "if not (child := os.fork()): time.sleep(60)\n"
        "print(child, flush=True)\n"
        "env.step([SLEEP, FINE])\n"
    )
    with parent(tmp_path, ending) as (process, pids):
        child = int(process.stdout.readline())
        try:
            assert eventually((tmp_path / "hung").exists)
            process.kill()
            assert all_end(pids)
        finally:
            os.kill(child, signal.SIGKILL)


def test_an_interrupted_step_closes_the_batch(tmp_path):
    def interrupt():
        eventually((tmp_path / "hung").exists)
        os.kill(os.getpid(), signal.SIGINT)

    env = ParallelPyEnvironment([lambda: Faulty(folder=tmp_path)])
    env.reset()
    pids = process_ids(env)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        env.step([fakes.SLEEP])
    signal.signal(signal.SIGINT, handler)
    assert not any(map(fakes.is_running, pids))
    with pytest.raises(ValueError, match="closed by an earlier KeyboardInterrupt"):
        env.step([0])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("how", ["close", "forget", "close without memfd"])
def test_processes_files_and_memory_are_freed(how, monkeypatch):
    def nameless_mappings():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return {line for line in lines if line.endswith("(deleted)")}

    if "memfd" in how:  # As on macOS.
        monkeypatch.delattr(os, "memfd_create", raising=False)
    gc.collect()
    files, mappings = set(Path("/proc/self/fd").iterdir()), nameless_mappings()
    env = ParallelPyEnvironment([lambda: Faulty(helper=True)])
    env.reset()
    pids = process_ids(env)
    assert len(nameless_mappings() - mappings) == 1
    if how == "forget":
        del env
        gc.collect()
    else:
        env.close()
    assert nameless_mappings() <= mappings
    assert set(Path("/proc/self/fd").iterdir()) <= files
    assert all_end(pids)
