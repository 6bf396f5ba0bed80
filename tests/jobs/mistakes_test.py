"""What the commands say of mistakes in users' own code, and do with their action masks."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gin
import pytest

from drivetrain.jobs._commands import cli
from drivetrain.recordings.recording import Recording
from tests import masked_environments

PARTS = Path(__file__).with_name("faulty_parts.py")
CONFIG = """
import faulty_parts
drivetrain.train.agent = @Aimless
drivetrain.train.steps = 40
drivetrain.train.num_envs = 2
drivetrain.train.unroll_length = 10
drivetrain.train.eval_episodes = 1
"""
COMMANDS = {
    "check": ["check", "--steps=20"],
    "collect": ["collect", "--episodes=2", "--root_dir=run"],
    "train": ["train", "a.gin", "--root_dir=run", "--env"],
    "workers": ["train", "a.gin", "--root_dir=run", "--num_workers=1", "--env"],
}
IN_PROCESS = "check", "collect", "train"
PPO = ["import drivetrain.agents.ppo", "train.agent = @PPOAgent", "PPOAgent.jit_compile = False"]
DQN = ["import drivetrain.agents.dqn", "train.agent = @DQNAgent"]
SPLITTER = "observation_and_action_constraint_splitter = @drivetrain.MaskFromKey()"
WRAPPER = "train.env_wrappers = [@drivetrain.ActionMaskWrapper]"


@pytest.fixture(scope="module")
def module_folder(tmp_path_factory):
    """The user's module, outside the package as theirs is."""
    folder = tmp_path_factory.mktemp("parts")
    shutil.copy(PARTS, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder


@pytest.fixture
def run(module_folder, tmp_path, monkeypatch, capsys):
    """Runs a command on one of the module's environments; gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    Path("a.gin").write_text(CONFIG)

    def run(command, env, *flags, bindings=()):
        gin.clear_config()
        shutil.rmtree("run", ignore_errors=True)
        flags = [*flags, *(f"--gin_param={binding}" for binding in bindings)]
        module = masked_environments.__name__ if hasattr(masked_environments, env) else PARTS.stem
        return cli.run([*COMMANDS[command], f"{module}:{env}", *flags]), *capsys.readouterr()

    return run


@pytest.fixture
def complaint(run):
    """The one line with which a command fails, or the finding of `check`."""

    def complaint(command, *arguments, **keywords):
        status, output, errors = run(command, *arguments, **keywords)
        (line,) = [line for line in errors.splitlines() if "warning" not in line]
        assert status == 1
        assert "Traceback" not in line
        findings = output.splitlines()[1:] if command == "check" else []
        return findings[0] if findings else line

    return complaint


def line_of(name):
    lines = enumerate(PARTS.read_text().splitlines(), 1)
    return f"faulty_parts.py, line {next(n for n, line in lines if f'<{name}>' in line)}, in "


STEP = "expected (observation, reward, terminated, truncated, info), got 4 values."
RESET = "expected (observation, info), got"


@pytest.mark.parametrize("command", IN_PROCESS)
@pytest.mark.parametrize(
    ("env", "subject", "fault"),
    [
        ("ArrayReward", "reward", "expected shape (), got shape (1,)."),
        ("OldStep", "OldStep.step()", STEP),
        ("OldStep-v0", "OldStep.step()", STEP),
        ("OldReset", "OldReset.reset()", f"{RESET} array([0., 0.]"),
        ("OldReset-v0", "OldReset.reset()", f"{RESET} array([0., 0.]"),
        ("OldWideReset", "OldWideReset.reset()", RESET),
        ("SeedlessReset-v0", "SeedlessReset.reset()", "expected the parameters (self, *, seed="),
    ],
)
def test_a_wrong_result_is_named(complaint, command, env, subject, fault):
    row = "" if command == "check" else " in row 0"
    assert f" {subject}{row}: {fault}" in complaint(command, env)


@pytest.mark.parametrize("command", ["collect", "train", "workers"])
def test_a_nan_reward_is_put_down_to_the_observation_before_it(complaint, command):
    assert complaint(command, "Diverges") == (
        "drivetrain: observation in row 0: expected finite numbers, got nan, "
        "and the next reward was nan."
    )


@pytest.mark.parametrize(("command", "bindings"), [("collect", []), ("train", []), ("train", PPO)])
def test_a_discrete_observation_out_of_bounds_is_named(complaint, command, bindings):
    assert complaint(command, "OffByOne", bindings=bindings) == (
        "drivetrain: observation in row 0: expected a value from 0 to 3, got 4."
    )


@pytest.mark.parametrize("command", IN_PROCESS)
@pytest.mark.parametrize(
    ("env", "error", "kind", "culprit"),
    [
        ("LosesDevice", "OSError: the device is gone", "environment", "LosesDevice"),
        ("sound_wrapper_on_lost_device", "the device is gone", "environment", "LosesDevice"),
        ("CannotReset", "KeyError: 'level'", "environment", "CannotReset"),
        ("CannotStart", "RuntimeError: no licence", "environment", "CannotStart"),
        ("with_bonus", "ZeroDivisionError", "wrapper", "Bonus"),
    ],
)
def test_an_exception_names_its_owner_and_line(complaint, command, env, error, kind, culprit):
    line = complaint(command, env)
    assert error in line
    assert f". Raised by the {kind} {culprit}" in line
    assert line_of(culprit) in line


@pytest.mark.parametrize("env", ["Unpicklable", "RefusesSeed"])
def test_an_exception_in_a_worker_does_too(complaint, env):
    line = complaint("workers", env)
    assert line.count("Raised by") == line.count(f"the environment {env} in row 0, at ") == 1
    assert line_of(env) in line


def test_a_crash_in_a_worker_names_the_line(complaint):
    line = complaint("workers", "Crashes")
    assert "killed by SIGABRT" in line
    assert line_of("Crashes") in line


def test_a_wrapper_of_our_kind_is_named(complaint):
    line = complaint("train", "Walk", bindings=["train.env_wrappers = [@Shaping]"])
    assert "with size 2. Raised by the wrapper Shaping in row 0" in line
    assert line_of("Shaping") in line


@pytest.mark.parametrize("command", ["collect", "train"])
def test_an_observer_is_named(complaint, command):
    line = complaint(command, "Walk", "--observer=faulty_parts:Plotter")
    assert line.startswith("drivetrain: OSError: no display. Raised by the observer Plotter, at ")
    assert line_of("Plotter") in line


def test_the_traceback_is_there_on_request(run):
    with pytest.raises(OSError, match="the device is gone"):
        run("train", "LosesDevice", "--traceback")


@pytest.mark.parametrize(
    "env",
    [
        *("MaskMethod", "MaskInInfo", "MaskInObservation"),
        *("DialsByMethod", "DialsInInfo", "DialsInObservation", "Packing"),
    ],
)
def test_random_play_keeps_to_a_mask(run, env):
    assert run("check", env)[::2] == (0, "")
    status, output, errors = run("collect", env)
    assert (status, errors) == (0, "")
    assert "with mean return 6," in output


def test_a_mask_that_fits_no_action_is_no_fault(run):
    status, _, errors = run("check", "MaskOfOtherThings")
    assert status == 0
    assert "The action mask is ignored: its 7 entries" in errors


@pytest.mark.parametrize(
    ("command", "bindings"),
    [("check", []), ("collect", []), ("train", [*PPO, f"PPOAgent.{SPLITTER}"])],
)
def test_an_element_without_a_choice_is_refused(complaint, command, bindings):
    line = complaint(command, "StuckDial", bindings=bindings)
    assert line.endswith("expected at least one allowed action, got none for element 1.")


@pytest.mark.parametrize(
    ("env", "bindings"),
    [
        ("MaskInInfo", DQN),
        ("MaskInObservation", DQN),
        ("MaskOnlyWhenNeeded", DQN),
        ("DialsByMethod", PPO),
        ("MaskMethod", [*DQN, WRAPPER, f"DQNAgent.{SPLITTER}"]),
    ],
)
def test_no_forbidden_action_is_taken(run, env, bindings):
    status, _, errors = run("train", env, bindings=bindings)
    assert (status, errors) == (0, "")
    last = json.loads(Path("run/metrics.jsonl").read_text().splitlines()[-1])
    assert last["mean_return"] == last["eval_mean_return"] == 6


@pytest.mark.parametrize("env", ["WideMaskInInfo", "Packing"])
def test_a_mask_that_does_not_fit_names_the_way_to_ignore_it(run, env):
    status, _, errors = run("train", env, bindings=PPO)
    assert status == 1
    assert "use_action_mask=False" in errors


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ("MaskMethod", "as ActionMaskWrapper makes"),
        ("Packing", "The action mask has 6 numbers for each observation"),
        ("MaskOfOtherThings", "nothing for a network to see"),
    ],
)
def test_a_splitter_that_does_not_fit_is_refused(complaint, env, words):
    assert words in complaint("train", env, bindings=[*PPO, f"PPOAgent.{SPLITTER}"])


def in_a_process(module_folder, *arguments, stdout=subprocess.PIPE, **variables):
    path = os.pathsep.join([str(module_folder), *sys.path])
    return subprocess.run(
        [sys.executable, "-m", "drivetrain", *arguments],
        env=os.environ | variables | {"PYTHONPATH": path},
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )


@pytest.mark.usefixtures("run")
def test_a_run_finishes_though_nobody_reads_its_output(monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert cli.run([*COMMANDS["train"], "faulty_parts:Walk"]) == 0
    assert json.loads(Path("run/result.json").read_text())["env_steps"] >= 40


@pytest.mark.usefixtures("run")
def test_a_closed_pipe_changes_no_exit_status(module_folder):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        done = in_a_process(module_folder, *COMMANDS["collect"], "faulty_parts:Walk", stdout=pipe)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(list(Recording("run").episodes())) == 2


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_title_that_the_output_cannot_encode_is_escaped(monkeypatch, is_terminal):
    with Path("out").open("w", encoding="ascii") as output, monkeypatch.context() as patch:
        output.isatty = lambda: is_terminal
        patch.setattr(sys, "stdout", output)
        assert cli.run([*COMMANDS["train"], "faulty_parts:Spaß", "--root_dir=läuft"]) == 0
    assert "The run is in l\\xe4uft" in Path("out").read_text()


@pytest.mark.usefixtures("run")
def test_another_keras_backend_gets_its_remedy(module_folder):
    done = in_a_process(module_folder, "train", "ppo_cartpole", KERAS_BACKEND="jax")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.endswith("run with KERAS_BACKEND=tensorflow")


def test_so_does_one_that_has_loaded(complaint, monkeypatch):
    monkeypatch.setattr("keras.config.backend", lambda: "torch")
    assert complaint("train", "Walk", bindings=PPO).endswith("run with KERAS_BACKEND=tensorflow")
