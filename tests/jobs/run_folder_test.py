"""A run's folder after a stop, a kill, or a user's hand."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import gin
import pytest
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

from drivetrain.jobs._commands import cli
from drivetrain.jobs._logging.job_log import JobLog
from drivetrain.jobs._loop.stop_signals import StopSignals
from drivetrain.jobs._run_folder import checkpoints, nest_file
from drivetrain.jobs._run_folder.run_folder import RunFolder, read_result
from drivetrain.jobs.errors import JobError
from drivetrain.recordings.recording import Recording

SETTINGS = [
    "train.num_envs = 2",
    "train.unroll_length = 20",
    "train.eval_episodes = 1",
    "Mlp.hidden_sizes = (4,)",
    "PPOAgent.epochs = 1",
    "PPOAgent.jit_compile = False",
]
JOB = ["train", "ppo_cartpole", *(f"--gin_param={setting}" for setting in SETTINGS)]


def test_a_users_files_among_the_checkpoints_are_neither_read_nor_deleted(tmp_path):
    checkpoints.save(tmp_path, 1, {"steps": 1})
    (first,) = (tmp_path / "checkpoints").iterdir()
    names = "step-best.zip", "step-0.zip", f"{first.stem} copy.zip", "step-best.partial"
    copies = [shutil.copy(first, first.with_name(name)) for name in names]
    for steps in range(2, 7):
        checkpoints.save(tmp_path, steps, {"steps": steps})
    assert checkpoints.load_newest(tmp_path) == {"steps": 6}
    assert all(copy.exists() for copy in copies)
    assert len(list(first.parent.iterdir())) == len(copies) + checkpoints.KEPT


def log(path, steps, log_bytes=0):
    """Continues a folder from `log_bytes`. Returns the log's size after each of the `steps`."""
    sizes = []
    with RunFolder(path) as folder, JobLog(path, [], {}, 0, log_bytes) as lines:
        folder.require_log(log_bytes)
        folder.begin("")
        lines.start_files()
        for step in steps:
            lines.write({"env_steps": step, "loss": step / 2})
            sizes.append(lines.sync())
    return sizes


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'{"env_steps": 20', b"\0" * 16),
        (b"20", b"\xff\xfe"),
        (b'"env_steps": 20', b'"env_stops": 20'),
        (b"10.0", b'"10"'),
        (b"10.0}\n", b"10.0}\r\n"),
    ],
)
def test_a_damaged_log_is_named_and_kept(tmp_path, old, new):
    *_, size = log(tmp_path, [10, 20])
    path = tmp_path / "metrics.jsonl"
    path.write_bytes(damaged := path.read_bytes().replace(old, new))
    with pytest.raises(JobError, match=r"metrics\.jsonl, line 2, is damaged"):
        log(tmp_path, [30], size)
    assert path.read_bytes() == damaged


def test_a_line_that_a_kill_tore_is_dropped(tmp_path):
    first, second = log(tmp_path, [10, 20])
    os.truncate(tmp_path / "metrics.jsonl", second - 5)
    assert log(tmp_path, [20], first) == [second]


@pytest.mark.parametrize("data", [b"", b'{"env_steps": 4', b"[1]", b"{}", b"\xff"])
def test_a_damaged_result_is_named(tmp_path, data):
    (tmp_path / "result.json").write_bytes(data)
    with pytest.raises(JobError, match=r"result\.json is damaged"):
        read_result(tmp_path)


def history(folder):
    reader = event_accumulator.EventAccumulator(str(folder / "tensorboard"))
    return reader.Reload().Scalars("loss")


def test_tensorboard_keeps_its_wall_times_and_forgets_what_was_cut(tmp_path):
    sizes = log(tmp_path, [10, 20, 30, 40])
    before = history(tmp_path)
    running = plugin_event_accumulator.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    log(tmp_path, [30], sizes[1])
    log(tmp_path, [30, 50], sizes[1])
    assert history(tmp_path)[:2] == before[:2]
    assert [event.step for event in history(tmp_path)] == [10, 20, 30, 50]
    assert [event.step for event in running.Reload().Tensors("loss")] == [10, 20, 30, 50]


def test_tensorboard_gets_back_whatever_its_file_lost(tmp_path):
    *_, size = log(tmp_path, [10, 20])
    log(tmp_path, [30], size)
    files = {path: path.read_bytes() for path in sorted((tmp_path / "tensorboard").iterdir())}
    size = (tmp_path / "metrics.jsonl").stat().st_size
    for torn, data in files.items():
        for length in range(0, len(data), 17):
            for path in torn.parent.iterdir():
                path.unlink()
            for path, whole in files.items():
                path.write_bytes(whole[:length] if path == torn else whole)
            log(tmp_path, [], size)
            assert [(x.step, x.value) for x in history(tmp_path)] == [(10, 5), (20, 10), (30, 15)]


def test_a_users_own_event_file_is_left_alone(tmp_path):
    (size,) = log(tmp_path, [10])
    (own := tmp_path / "tensorboard" / "events.out.tfevents.1.laptop.7.0.v2").write_bytes(b"mine")
    log(tmp_path, [20], size)
    assert own.read_bytes() == b"mine"


def test_a_recording_job_killed_in_its_first_checkpoint_continues(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "killed"
    job = [*JOB, "--steps=80", "--observer=recorder"]

    def die(path, state, private):
        path.with_suffix(".partial").write_bytes(b"PK")
        shutil.copytree(path.parents[1], folder)  # What SIGKILL would leave: nothing unwinds.
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(nest_file, "save", die)
        assert cli.run([*job, f"--root_dir={tmp_path / 'run'}"]) == 130
    gin.clear_config()
    assert cli.run([*job, f"--root_dir={folder}"]) == 0
    assert Recording(folder / "recording").episode_batch().rewards.size > 0

    result = json.loads((folder / "result.json").read_bytes())
    (folder / "result.json").unlink()  # The remedy for a damaged one.
    gin.clear_config()
    assert cli.run([*job, f"--root_dir={folder}"]) == 0
    assert json.loads((folder / "result.json").read_bytes()) == result


@pytest.fixture
def handlers():
    """Notes the signals that get past `StopSignals`."""
    passed = []
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    before = {x: signal.signal(x, lambda number, _: passed.append(number)) for x in numbers}
    yield passed
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("first", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_only_an_interrupt_cuts_the_saving_short(handlers, first):
    with StopSignals() as signals:
        for number in first, signal.SIGHUP, signal.SIGTERM, signal.SIGINT:
            signal.raise_signal(number)
    assert (signals.received, handlers) == (first, [signal.SIGINT])


def test_under_nohup_a_hangup_stops_nothing(handlers):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with StopSignals() as signals:
        signal.raise_signal(signal.SIGHUP)
    assert signals.received is None


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the workers in /proc.")
def test_signals_to_every_process_of_a_job_save_it(tmp_path):
    job = [*JOB, "--steps=10000000", "--num_workers=2", "--gin_param=train.log_interval = 1"]
    command = [sys.executable, "-m", "drivetrain", *job, f"--root_dir={tmp_path}"]
    metrics = tmp_path / "metrics.jsonl"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            while process.poll() is None and not (metrics.exists() and metrics.stat().st_size):
                time.sleep(0.01)
            statuses = {path.parent.name: read(path) for path in Path("/proc").glob("*/status")}
            children = [int(x) for x in statuses if f"\nPPid:\t{process.pid}\n" in statuses[x]]
            assert len(children) >= 2
            for number in signal.SIGHUP, signal.SIGTERM:
                for child in children:  # Slurm and systemd reach other process groups too.
                    os.kill(child, number)
                os.killpg(process.pid, number)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    saved = checkpoints.load_newest(tmp_path)["env_steps"]
    assert process.returncode == 128 + signal.SIGHUP
    assert f"Saved at step {saved:,} on SIGHUP" in errors
    assert saved == history(tmp_path)[-1].step > 0


def read(path):
    try:
        return path.read_text(errors="replace")
    except OSError:  # The process has ended.
        return ""
