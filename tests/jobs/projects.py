"""A user's project: a folder of modules, whose scripts each run in a process of their own.

The processes are forks of one server, which has imported Keras and run nothing. So each starts
within milliseconds, with its modules' variables fresh, and may be killed. A fork of pytest's own
process would not do, as TensorFlow's threads do not survive one.
"""

import atexit
import dataclasses
import functools
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
import types
import warnings
import zipfile
import zlib
from pathlib import Path
from unittest import mock

import gin
import numpy as np

import drivetrain
from drivetrain.jobs._commands import cli
from drivetrain.jobs.errors import JobError
from drivetrain.specs import nest

_PRELOADED = "keras", "gymnasium.envs.classic_control", "pandas", "scipy.stats"
_INHERITED = "PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "PYTHON", "TF_", "OMP_", "MPL"
_SECONDS_FOR_A_SCRIPT = 300

_HEADER = """\
import os
from functools import partial

import gymnasium as gym
import numpy as np

"""
_SCRIPT_HEADER = """\
from drivetrain import load_run
from tests.jobs.projects import Checksums, command, job, tiny_ppo
"""

FIVE_STEPS = '''
class FiveSteps(gym.Env):
    """Shows for a whole episode what `begin` returned, and pays what `pay` returns."""

    observation_space, action_space = gym.spaces.Box(-1e9, 1e9, (1,)), gym.spaces.Discrete(2)
    t, shown = 0, None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.shown = 0, np.float32([self.begin()])
        return self.shown.copy(), {}

    def step(self, action):
        self.t += 1
        return self.shown.copy(), float(self.pay()), self.t == 5, False, {}

    def begin(self):
        return 0

    def pay(self):
        return 1
'''


class Checksums:
    """An agent that logs checksums of all that it has seen, and of each observation's column.

    It kills its process in the update that the variable KILL_AT gives. Each update seems to take
    an hour, or so short a job might restore its environments by playing all their episodes again.
    """

    def __init__(self, time_step_spec, action_spec, seed):
        self.policy = drivetrain.RandomPyPolicy(time_step_spec, action_spec, seed=seed)
        self.collect_policy = drivetrain.RandomPyPolicy(time_step_spec, action_spec, seed=seed)
        self.updates, self.sums = 0, {}

    def add(self, name, values):
        self.sums[name] = zlib.crc32(np.ascontiguousarray(values), self.sums.get(name, 0))

    def train(self, unroll, progress):
        self.updates += 1
        if str(self.updates) == os.environ.get("KILL_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        time.perf_counter = lambda clock=time.perf_counter: clock() + 3600
        for leaf in nest.flatten((unroll.trajectory, unroll.next_time_step)):
            self.add("checksum", leaf)
        for number, column in enumerate(unroll.trajectory.observation.T):
            self.add(f"column_{number}", column)
        return dict(self.sums)

    def get_state(self):
        streams = self.policy.get_state(), self.collect_policy.get_state()
        return {"updates": self.updates, "sums": dict(self.sums), "streams": streams}

    def set_state(self, state):
        self.updates, self.sums = state["updates"], dict(state["sums"])
        self.policy.set_state(state["streams"][0])
        self.collect_policy.set_state(state["streams"][1])


def job(env, root_dir="run", **settings):
    """For scripts: a small job. The variable SETTINGS holds further settings, as JSON."""
    small = {"agent": Checksums, "steps": 40, "num_envs": 2, "unroll_length": 8}
    small |= {"eval_episodes": 1, "eval_interval": 10**6, "log_interval": 10**6}
    small |= {"schedule_steps": 10**6, "checkpoint_seconds": 0}
    further = json.loads(os.environ.get("SETTINGS", "{}"))
    return drivetrain.train(root_dir, env=env, **small | settings | further)


def tiny_ppo(**settings):
    """For scripts: a partial of PPO that builds and traces quickly."""
    torsos = {name: drivetrain.Mlp((4,)) for name in ("actor_torso", "critic_torso")}
    return functools.partial(drivetrain.PPOAgent, epochs=1, jit_compile=False, **torsos, **settings)


def command(*arguments):
    """For scripts: the exit status of a command line."""
    gin.clear_config()
    return cli.run([str(argument) for argument in arguments])


@dataclasses.dataclass
class Outcome:
    """How a script ended.

    Attributes:
        value: What it left in its variable `value`.
        stop: The message of the `JobError` that ended it, if one did.
        warnings: The messages of its `UserWarning`s.
    """

    killed: bool
    warnings: list
    out: str
    err: str
    value: object = None
    stop: str | None = None

    @property
    def said(self):
        return "\n".join([self.out, self.err, self.stop or "", *self.warnings])


class Project:
    """A folder with modules, given as `name=source`. Each has `os`, `partial`, `gym` and `np`."""

    def __init__(self, folder, **modules):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.write(base=FIVE_STEPS, **modules)

    def write(self, **modules):
        for name, source in modules.items():
            (self.folder / f"{name}.py").write_text(_HEADER + textwrap.dedent(source))

    def edit(self, module, old, new):
        path = self.folder / f"{module}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def attempt(self, script, environ=(), **settings):
        """Runs the script from this folder, with `settings` for its `job`."""
        self.write(main=_SCRIPT_HEADER + textwrap.dedent(script))
        environ = {"SETTINGS": json.dumps(settings), **dict(environ)}
        with tempfile.TemporaryDirectory() as reports:
            server = _server()
            print(json.dumps([str(self.folder), environ, reports]), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
            texts = {path.name: path.read_text() for path in Path(reports).iterdir()}
        assert status in (0, -signal.SIGKILL), f"Exit status {status}:\n{texts['err']}"
        warned = [json.loads(line) for line in texts["warnings"].splitlines()]
        ending = json.loads(texts.get("ending", "{}"))
        return Outcome(status != 0, warned, texts["out"], texts["err"], **ending)

    def run(self, script, environ=(), **settings):
        """Runs a script that must reach its end."""
        outcome = self.attempt(script, environ, **settings)
        assert outcome.stop is None, outcome.stop
        assert not outcome.killed
        return outcome

    def kill(self, script, update, **settings):
        """Runs a script until SIGKILL ends it in that update of its `Checksums`."""
        outcome = self.attempt(script, {"KILL_AT": str(update)}, **settings)
        assert outcome.killed, outcome.stop
        return outcome

    def stop(self, script, environ=(), **settings):
        """Runs a script that must stop and leave the run as it is, and gives the message."""
        before = self.files()
        outcome = self.attempt(script, environ, **settings)
        assert outcome.stop is not None, f"It did not stop. It said:\n{outcome.said}"
        assert self.files() == before
        return outcome.stop

    def command(self, *arguments):
        """Runs a command line. The outcome's value is the exit status."""
        return self.run(f"value = command(*{[str(x) for x in arguments]!r})")

    def stop_command(self, *arguments):
        """Runs a command line that must stop and leave the run as it is, and gives its line."""
        before = self.files()
        outcome = self.command(*arguments)
        assert outcome.value == 1, outcome.said
        (line,) = (x for x in outcome.err.splitlines() if x.startswith("drivetrain: "))
        assert outcome.err.endswith(f"{line}\n")
        assert self.files() == before
        return line

    def files(self, root_dir="run"):
        """The bytes of each file of a run, by its path in there."""
        root = self.folder / root_dir
        return {str(x.relative_to(root)): x.read_bytes() for x in root.rglob("*") if x.is_file()}

    def files_with(self, text):
        """The paths in the run of the files that hold this text, be it in an archive or array."""
        found = []
        for name, data in self.files().items():
            if name.endswith(".zip"):
                with zipfile.ZipFile(self.folder / "run" / name) as archive:
                    data += b"".join(map(archive.read, archive.namelist()))
            if any(text.encode(encoding) in data for encoding in ("utf-8", "utf-32-le")):
                found.append(name)
        return sorted(found)

    def result(self, root_dir="run"):
        return json.loads((self.folder / root_dir / "result.json").read_text())

    def last_line(self, root_dir="run"):
        """The end of the log, without its timings."""
        *_, line = (self.folder / root_dir / "metrics.jsonl").read_text().splitlines()
        return {name: x for name, x in json.loads(line).items() if not name.endswith("seconds")}


@functools.cache
def _server():
    # Scripts get no other variables, so that a test of leaks can leak only what it made up.
    environ = {name: x for name, x in os.environ.items() if name.startswith(_INHERITED)}
    environ |= {"PYTHONPATH": os.pathsep.join(sys.path), "TF_CPP_MIN_LOG_LEVEL": "3"}
    argv = [sys.executable, "-P", "-c", f"import {__name__} as module; module._serve()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen(argv, env=environ, text=True, **pipes)
    atexit.register(server.communicate)  # It ends with its input.
    return server


def _serve():
    for name in _PRELOADED:
        importlib.import_module(name)
    for name in "train", "load_run", "PPOAgent", "DQNAgent", "RandomPyPolicy":
        getattr(drivetrain, name)
    # Drawing the learning curve would take longer than all the rest of a job.
    importlib.import_module("matplotlib.figure").Figure = mock.MagicMock()
    sys.dont_write_bytecode = True  # An edit within a second would leave a stale .pyc in force.
    gc.freeze()
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            try:
                _run_script(*json.loads(line))
                status = 0
            except BaseException:
                traceback.print_exc()
                status = 1
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _run_script(folder, environ, reports):
    signal.alarm(_SECONDS_FOR_A_SCRIPT)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, name in (1, "out"), (2, "err"):
        os.dup2(os.open(Path(reports, name), os.O_WRONLY | os.O_CREAT), descriptor)
    warned = Path(reports, "warnings").open("w", buffering=1)  # noqa: SIM115 - Until it dies.

    def note(message, category, *details):
        if issubclass(category, UserWarning):
            print(json.dumps(str(message)), file=warned)

    warnings.showwarning = note
    os.environ.update(environ)
    os.chdir(folder)
    sys.path.insert(0, folder)
    path = Path(folder, "main.py")
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__, sys.argv = str(path), [str(path)]
    try:
        exec(compile(path.read_text(), path, "exec"), vars(main))
        ending = {"value": vars(main).get("value")}
    except JobError as error:
        ending = {"stop": str(error)}
    Path(reports, "ending").write_text(json.dumps(ending))
