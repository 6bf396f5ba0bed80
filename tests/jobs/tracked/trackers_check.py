"""MLflow with a local store, and Weights & Biases offline."""

import contextlib
import json
import shutil
import socket
import sqlite3
import struct
from functools import partial

import pytest

from drivetrain import MLflowLogger, WandbLogger, load_run, train
from drivetrain.jobs._commands import cli
from drivetrain.jobs._logging import relay
from tests.jobs.scripted import Digest, Paid

JOB = {"env": Paid, "agent": Digest, "num_envs": 2, "unroll_length": 5, "log_interval": 10}
JOB |= {"eval_interval": 40, "eval_episodes": 1, "eval_max_episode_steps": 3, "schedule_steps": 999}


def crash_at_80(line):
    if line["env_steps"] == 80:
        raise RuntimeError("The power fails.")


def interrupted_and_extended(root_dir, loggers):
    """The first job logs 8 lines beyond its only checkpoint, which the second logs again."""
    with pytest.raises(RuntimeError, match="power"):
        train(root_dir, steps=100, callbacks=[crash_at_80], loggers=loggers, **JOB)
    train(root_dir, steps=120, loggers=loggers, **JOB)
    return [(line["env_steps"], line["weight"]) for line in load_run(root_dir).metrics]


def query(store, text):
    with contextlib.closing(sqlite3.connect(store)) as connection:
        return connection.execute(text).fetchall()


def offline_histories(root_dir):
    """Each offline folder's run id and its logged rows, from its log in LevelDB's framing."""
    from wandb.proto.wandb_internal_pb2 import Record

    for path in sorted(root_dir.glob("wandb/offline-run-*/*.wandb")):
        data, place, payload, rows = path.read_bytes(), 7, b"", []
        while place < len(data):
            if (left := 32768 - place % 32768) < 7:
                place += left
                continue
            _, size, kind = struct.unpack_from("<IHB", data, place)
            payload, place = payload + data[place + 7 : place + 7 + size], place + 7 + size
            if kind in (1, 4):  # A whole record, or the last piece of one.
                items, payload = Record.FromString(payload).history.item, b""
                rows += [{x.key or x.nested_key[0]: json.loads(x.value_json) for x in items}]
        yield path.stem, [row for row in rows if row]


def test_a_resumed_job_continues_one_tracked_run_with_each_step_once(tmp_path):
    store, root_dir = tmp_path / "store.db", tmp_path / "run"
    loggers = [MLflowLogger(f"sqlite:///{store}", "shop"), WandbLogger("shop", mode="offline")]
    logged = interrupted_and_extended(root_dir, loggers)
    assert [step for step, _ in logged] == list(range(10, 121, 10))

    runs = "select e.name, r.name, status from runs r join experiments e using (experiment_id)"
    assert query(store, runs) == [("shop", "run", "FINISHED")]
    assert query(store, "select step, value from metrics where key='weight' order by 1") == logged
    assert query(store, "select value from params where key='train.steps'") == [("100",)]
    assert query(store, "select value from tags where key='train.steps'") == [("120",)]

    names, histories = zip(*offline_histories(root_dir), strict=True)
    assert len(set(names)) == 1
    assert [(row["_step"], row["weight"]) for rows in histories for row in rows] == logged


def test_a_tracker_that_hangs_costs_nothing_and_another_catches_up(tmp_path, monkeypatch):
    monkeypatch.setattr(relay, "CLOSE_SECONDS", 4)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://me:hunter2@127.0.0.1:{silent.getsockname()[1]}"
        job = partial(train, tmp_path / "run", steps=80, **JOB)
        with pytest.warns(UserWarning, match="MLflowLogger did not finish"):
            result = job(loggers=[MLflowLogger(uri)])
    assert result["env_steps"] == 80
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]

    monkeypatch.setattr(relay, "CLOSE_SECONDS", 60)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/store.db")
    shutil.copy(tmp_path / "run" / "operative_config.gin", config := tmp_path / "job.gin")
    assert cli.run(["train", str(config), f"--root_dir={tmp_path}/run", "--loggers=mlflow"]) == 0
    steps = query(tmp_path / "store.db", "select step from metrics where key='weight' order by 1")
    assert steps == [(step,) for step in range(10, 81, 10)]
