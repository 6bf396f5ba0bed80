"""Stored runs still evaluate, export and extend. They are never written again."""

import json
import shutil
from functools import partial
from pathlib import Path

import gin
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from benchmarks.kills import read_log
from drivetrain import MaskFromKey, Mlp, PPOAgent, train
from drivetrain.jobs._commands import cli
from drivetrain.jobs._run_folder import checkpoints
from drivetrain.recordings.audit import audit
from drivetrain.recordings.recording import Recording
from drivetrain.specs import nest

RUNS = sorted(Path(__file__).parent.glob("runs_*/*"))


@pytest.fixture(params=RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "run")


def run(*arguments):
    gin.clear_config()
    return cli.run([str(argument) for argument in arguments])


def extend(folder, steps):
    flags = "--root_dir", folder, "--steps", steps, f"--gin_param=train.schedule_steps = {steps}"
    return run("train", folder / "operative_config.gin", *flags)


def trust_for(folder):
    """Only a run that names code from these tests needs it."""
    return ["--trust_code"] * ("'tests." in (folder / "operative_config.gin").read_text())


def test_it_evaluates_and_exports(folder, capsys):
    assert run("evaluate", folder, "--episodes=2", "--json", *trust_for(folder)) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["env_steps"] == read_log(folder)[-1]["env_steps"]
    assert np.isfinite(scores["mean_return"])
    assert run("export", folder, "--statistics=omit", *trust_for(folder)) == 0
    act = Interpreter(str(folder / "export/policy.tflite")).get_signature_runner()
    inputs = {k: np.zeros(x["shape"], x["dtype"]) for k, x in act.get_input_details().items()}
    assert np.isfinite(act(**inputs)["action"]).all()


def test_it_is_restored_whole_and_extends(folder, capsys):
    done, stored = read_log(folder), checkpoints.load_newest(folder)
    assert extend(folder, 200) == 0
    assert capsys.readouterr().err == ""  # A part that could not be restored would warn.
    assert json.loads((folder / "result.json").read_text())["exact"] is False
    log = read_log(folder)
    assert log[: len(done)] == done
    assert log[-1]["env_steps"] >= 200
    assert log[-1]["episodes"] >= done[-1]["episodes"]
    weights = nest.flatten(checkpoints.load_newest(folder)["agent"]["networks"])
    assert not all(any(np.array_equal(x, y) for y in stored["agent"]["variables"]) for x in weights)
    if (folder / "recording").exists():
        recording = Recording(folder / "recording")
        assert recording.num_steps == log[-1]["env_steps"]
        assert audit(recording).problems == []


def test_they_are_compared(tmp_path, capsys):
    assert run("compare", Path(__file__).parent, "--json", "--plot", tmp_path / "all.svg") == 0
    report = json.loads(capsys.readouterr().out)
    assert sorted(Path(x["runs"][0]["path"]) for x in report["groups"]) == RUNS
    assert "<svg" in (tmp_path / "all.svg").read_text(encoding="utf-8")


def test_an_export_takes_the_statistics_of_a_normaliser(tmp_path, capsys):
    export = "export", Path(__file__).parent / "runs_format_2/ppo_normalized", "--trust_code"
    assert run(*export, "--output_dir", tmp_path) == 1
    assert "trained inside NormalizeObservation" in capsys.readouterr().err
    assert run(*export, "--output_dir", tmp_path, "--statistics=include") == 0


def test_a_run_whose_mask_splitter_came_from_python_extends_from_python(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "runs_8e8ff2e" / "ppo_masked", tmp_path / "a")
    tiny = {"actor_torso": Mlp((2,)), "critic_torso": Mlp((2,)), "epochs": 1, "jit_compile": False}

    def extend_with(splitter):
        agent = partial(PPOAgent, observation_and_action_constraint_splitter=splitter, **tiny)
        sizes = {"num_envs": 2, "unroll_length": 8, "eval_episodes": 1, "schedule_steps": 100}
        return train(folder, env="connect_four", agent=agent, steps=64, **sizes)

    assert extend_with(MaskFromKey())["env_steps"] >= 64
