import json
import os
import pty
import shutil
import subprocess
import sys

import gin
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from drivetrain.jobs._commands import cli
from drivetrain.recordings.recording import Recording

COMMAND = [sys.executable, "-m", "drivetrain"]
USER_MODULE = """
import gin
import gymnasium

from drivetrain.policies.random_py_policy import RandomPyPolicy

gymnasium.register(
    "Short-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=4
)


@gin.configurable
class Idle:
    def __init__(self, time_step_spec, action_spec, *, seed, loss=0.0):
        self.policy = self.collect_policy = RandomPyPolicy(time_step_spec, action_spec, seed=seed)
        self.loss = float(loss)

    def train(self, unroll, progress):
        return {"loss": self.loss, "progress": progress, "unknown": float("nan")}

    def get_state(self):
        return self.policy.get_state()

    def set_state(self, state):
        self.policy.set_state(state)
"""
USER_CONFIG = """
import own_code
drivetrain.train.agent = @Idle
drivetrain.train.env = 'own_code:Short-v0'
drivetrain.train.steps = 200
drivetrain.train.num_envs = 2
drivetrain.train.unroll_length = 5
"""


def read_log(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def without_timings(folder):
    return [line | {"train_seconds": None} for line in read_log(folder)]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A real PPO run in a process of its own: its folder and its output."""
    folder = tmp_path_factory.mktemp("finished")
    arguments = ["train", "ppo_cartpole", "--steps", "10000", "--seed", "7", "--root_dir", folder]
    quiet_unset = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    process = subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, env=quiet_unset, check=False
    )
    assert process.returncode == 0, process.stderr
    return folder, process


@pytest.fixture(scope="module")
def own_config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "own_code.py").write_text(USER_MODULE)
    (folder / "own.gin").write_text(USER_CONFIG)
    return str(folder / "own.gin")


def test_a_run_learns_and_leaves_its_files(finished):
    folder, _ = finished
    result = json.loads((folder / "result.json").read_text())
    log = read_log(folder)
    assert 10_000 <= result["env_steps"] == log[-1]["env_steps"] < 10_000 + 256
    assert result["eval_mean_return"] > 50
    assert result["train_seconds"] > 0
    evaluated = [line["env_steps"] for line in log if "eval_mean_return" in line]
    assert len(evaluated) == 5
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("eval_mean_return")] == evaluated
    assert (folder / "learning_curve.png").read_bytes().startswith(b"\x89PNG")


def test_output_is_plain_lines_without_noise(finished):
    _, process = finished
    assert process.stderr == ""
    first, *lines, times, summary = process.stdout.splitlines()
    assert first == "Preparing to train ppo_cartpole..."
    assert len(lines) == 10
    assert all(line.startswith("CartPole-v1 ") and " steps/s " in line for line in lines)
    assert times.startswith("Time: ")
    assert summary.startswith("Mean return")


def test_the_operative_config_repeats_the_run_and_another_seed_does_not(finished, tmp_path):
    folder, _ = finished
    command = ["train", str(folder / "operative_config.gin"), "--root_dir"]
    text = (folder / "operative_config.gin").read_text()
    assert "\ndrivetrain.train.agent = @drivetrain.PPOAgent\n" in text
    assert cli.run([*command, str(tmp_path / "same")]) == 0
    assert without_timings(tmp_path / "same") == without_timings(folder)
    assert cli.run([*command, str(tmp_path / "other"), "--seed", "8", "--steps", "1"]) == 0
    assert read_log(tmp_path / "other")[0]["loss"] != read_log(folder)[0]["loss"]


def test_another_run_is_never_overwritten(finished, capsys):
    folder, _ = finished
    before = (folder / "metrics.jsonl").read_bytes()
    assert cli.run(["train", "ppo_acrobot", "--root_dir", str(folder)]) == 1
    assert str(folder) in capsys.readouterr().err
    assert (folder / "metrics.jsonl").read_bytes() == before


def test_a_users_agent_and_environment(own_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.run(["train", own_config]) == 0
    assert cli.run(["train", own_config, "--gin_param", "eval/load.max_episode_steps = 2"]) == 0
    first, second = (read_log(path)[-1] for path in sorted((tmp_path / "runs").iterdir()))
    assert (first["env_steps"], first["episodes"], first["eval_mean_return"]) == (200, 50, 4)
    assert (first["progress"], first["unknown"]) == (192 / 200, None)
    assert (second["mean_return"], second["eval_mean_return"]) == (4, 2)


def test_a_terminal_gets_a_bar(own_config, tmp_path):
    reader, terminal = pty.openpty()
    command = [*COMMAND, "train", own_config, "--root_dir", tmp_path]
    subprocess.run(command, stdout=terminal, check=True, env=os.environ | {"TERM": "xterm"})
    shown = os.read(reader, 2**16).decode(errors="replace")
    os.close(reader)
    os.close(terminal)
    assert "━" in shown


def test_a_non_finite_loss_stops_the_job(own_config, tmp_path, capsys):
    command = ["train", own_config, "--root_dir", str(tmp_path), "--gin_param", "Idle.loss='nan'"]
    assert cli.run(command) == 1
    assert "The loss became nan" in capsys.readouterr().err
    assert not (tmp_path / "result.json").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["ppo_cartpol"], "Did you mean 'ppo_cartpole'?"),
        (["ppo_cartpole", "--env", "Cartpole-v1"], "Did you mean 'CartPole-v1'?"),
        (["ppo_cartpole", "--env", "CartPole-v9"], "Did you mean 'CartPole-v1'?"),
        (["ppo_cartpole", "--env", "absent:Task-v0"], "No module named 'absent'"),
        (["ppo_cartpole", "--gin_param", "drivetrain.PPOAgent.gama = 1"], "Did you mean 'gamma'?"),
        (["ppo_cartpole", "--gin_param", "PPOAgnet.gamma = 1"], "Did you mean 'PPOAgent'?"),
        (["ppo_cartpole", "--gin_param", "train.agent = @PPO"], "Did you mean 'PPOAgent'?"),
        (["ppo_cartpole", "--gin_param", "PPOAgent.gamma = 2"], "gamma must be from 0 to 1"),
        (["ppo_cartpole", "--gin_param", "PPOAgent.gamma ="], "PPOAgent.gamma ="),
        (["ppo_cartpole", "--gin_param", "train.env = Acrobot-v1"], "Put text in quotes"),
        (["ppo_cartpole", "--gin_file", "absent.gin"], "no file or bundled config 'absent.gin'"),
        (["ppo_cartpole", "--steps", "0"], "steps must be an integer of at least 1"),
        (["ppo_cartpole", "--steps", "many"], "--steps=many"),
        (["ppo_cartpole", "--sead", "1"], "Did you mean '--seed'?"),
        ([], "train takes one config"),
    ],
)
def test_a_mistake_gives_one_line_and_leaves_nothing(arguments, expected, tmp_path, capsys):
    assert cli.run(["train", *arguments, "--root_dir", str(tmp_path / "run")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("mistake", ["train.step = 5", "load.gym_kwargs = {'gravity': 3}"])
def test_a_mistake_in_a_file_names_its_line(mistake, tmp_path, capsys):
    (tmp_path / "mine.gin").write_text(f"include 'ppo_base.gin'\ndrivetrain.{mistake}\n")
    assert cli.run(["train", str(tmp_path / "mine.gin")]) == 1
    assert "mine.gin, line 2" in capsys.readouterr().err


def test_configs_are_listed_without_tensorflow():
    command = [sys.executable, "-X", "importtime", "-m", "drivetrain", "configs"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    names = {line.split()[0] for line in process.stdout.splitlines()}
    assert {"ppo_acrobot", "ppo_cartpole", "ppo_pendulum"} <= names
    assert "ppo_base" not in names
    assert "drivetrain.jobs._commands.cli" in process.stderr
    assert "tensorflow" not in process.stderr


def test_a_command_says_what_it_does_before_tensorflow_loads(finished, tmp_path):
    code = """
import sys
from drivetrain.jobs._commands import cli

class Barrier:
    def find_spec(self, name, *_):
        if name in ("tensorflow", "keras"):
            raise KeyboardInterrupt

sys.meta_path.insert(0, Barrier())
cli.run(["train", "ppo_cartpole"])
cli.run(["check", "CartPole-v1", "--gin_file=ppo_cartpole"])
for command in ("evaluate", "export", "collect"):
    cli.run([command, sys.argv[1], "--checkpoint=best"])
"""
    command = [sys.executable, "-c", code, finished[0]]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert process.stderr.count("interrupted") == 5
    words = [line.split()[0] for line in process.stdout.splitlines()]
    assert words == ["Preparing", "Checking", "Evaluating", "Exporting", "Recording"]


def test_a_checkpoint_is_chosen_by_name_or_step(finished, tmp_path, capsys):
    folder = shutil.copytree(finished[0], tmp_path / "run")
    result = json.loads((folder / "result.json").read_text())

    def scores(*flags):
        gin.clear_config()
        assert cli.run(["evaluate", str(folder), "--json", "--episodes=4e0", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    latest, untrained = scores(), scores("--checkpoint=0")
    assert (latest["env_steps"], untrained["env_steps"]) == (result["env_steps"], 0)
    assert scores("--checkpoint=best")["env_steps"] == result["best_env_steps"]
    assert latest["mean_return"] not in (untrained["mean_return"], 5)
    assert scores("--checkpoint=0", "--explore")["mean_return"] != untrained["mean_return"]
    short = ["train.env = 'CartPole-v0'", "train.eval_max_episode_steps = 5e0"]
    changed = scores(*(f"--gin_param={binding}" for binding in short))
    assert (changed["env"], changed["mean_return"]) == ("CartPole-v0", 5)

    for choice in ("latest", "0"):
        assert cli.run(["export", str(folder), "--checkpoint", choice]) == 0
    exported = {(folder / name / "policy.tflite").read_bytes() for name in ("export", "export_0")}
    assert len(exported) == 2
    flags = ["--episodes=2", "--checkpoint=0", "--root_dir", str(tmp_path / "recording")]
    assert cli.run(["collect", str(folder), *flags]) == 0
    assert Recording(tmp_path / "recording").num_steps < latest["mean_length"]
    assert cli.run(["evaluate", str(folder), "--checkpoint=1"]) == 1
    assert f"{result['env_steps']}; got 1" in capsys.readouterr().err


def test_a_run_starts_from_anothers_weights(finished, tmp_path):
    flags = ["--steps=1", "--init_from", str(finished[0]), "--root_dir", str(tmp_path)]
    flags += ["--gin_param=PPOAgent.learning_rate = 0", "--gin_param=PPOAgent.jit_compile = False"]
    assert cli.run(["train", "ppo_cartpole", *flags]) == 0
    assert (
        read_log(tmp_path)[-1]["eval_mean_return"]
        > 0.6 * read_log(finished[0])[-1]["eval_mean_return"]
    )


def test_an_include_is_found_in_an_interpreter_that_has_imported_nothing(tmp_path):
    """An editable install loads `importlib.util` on start-up, and a wheel does not."""
    (tmp_path / "outer.gin").write_text("include 'inner.gin'")
    (tmp_path / "inner.gin").write_text("drivetrain.train.steps = 0")
    code = (
        "import importlib.util, sys; del importlib.util, sys.modules['importlib.util'];"
        "from drivetrain.jobs._commands import cli; cli.main()"
    )
    command = [sys.executable, "-c", code, "train", tmp_path / "outer.gin"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "steps must be an integer of at least 1" in process.stderr


def test_jobs_that_start_in_the_same_second_choose_different_folders():
    code = (
        "import time; from drivetrain.jobs._run_folder.run_folder import fresh_path;"
        "time.strftime = lambda _: 'noon'; print(fresh_path('sweep'))"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert first != second
