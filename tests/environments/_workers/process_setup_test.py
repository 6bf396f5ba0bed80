"""What workers get from the script that starts them."""

import json
import os
import subprocess
import sys
import threading

import gin
import gymnasium
import pytest

from drivetrain.environments import suite_gymnasium
from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment, WorkerError

SCRIPT = """
import json, os, sys, threading
import gin, gymnasium
from drivetrain.environments import suite_gymnasium
from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment

print("the script ran")
sys.path.append("extra")
import heavy, light

@gin.configurable
def double(x=0):
    return 2 * x

@gin.configurable
class Probe(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, **settings):
        self.settings = settings

    def reset(self, *, seed=None, options=None):
        loaded = [name for name in ("heavy", "light", "tensorflow") if name in sys.modules]
        settings = {k: v() if callable(v) else v for k, v in self.settings.items()}
        return 0, {"report": json.dumps([settings, loaded, os.getcwd()])}

    def step(self, action):
        return 0, 0.0, False, False, {}

gin.external_configurable(round, "rounded", module="script")
gin.constant("ANSWER", 42)
gin.parse_config('''
    SIZE = 5
    Probe.macro = %SIZE
    Probe.constant = %ANSWER
    Probe.called = [@big/double()]
    Probe.lent = @small/double
    Probe.imported = @light.value()
    Probe.external = @rounded()
    collect/Probe.scoped = True
    other/Probe.unseen = True
    big/double.x = 100
    small/double.x = 1
    rounded.number = 2.9
    light.value.x = "bound"
    heavy.agent.network = @heavy.agent
    drivetrain.load.max_episode_steps = 1
''')
gin.bind_parameter("heavy.agent.lock", threading.Lock())
gin.finalize()
gymnasium.register("Probe-v0", Probe, kwargs={"registered": {"a": 1}})
gymnasium.register("Heavy-v0", heavy.agent)

with gin.config_scope("collect"):
    env = ParallelPyEnvironment([lambda: suite_gymnasium.load("Probe-v0")])
env.reset()
print(env.get_info()["report"][0])
print(env.step([0]).step_type)
"""
HEAVY = "import gin\n@gin.configurable\ndef agent(network=None, lock=None): pass"
LIGHT = "import gin\n@gin.configurable\ndef value(x=None): return x"


def test_a_script_without_a_main_guard_passes_on_its_set_up_and_no_more(tmp_path):
    (tmp_path / "extra").mkdir()
    for name, text in {"script": SCRIPT, "extra/heavy": HEAVY, "extra/light": LIGHT}.items():
        (tmp_path / f"{name}.py").write_text(text)
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (0, "")
    greeting, report, step_type = run.stdout.splitlines()
    settings, loaded, folder = json.loads(report)
    assert (greeting, step_type) == ("the script ran", "[2]")
    assert (loaded, folder) == (["light"], str(tmp_path.resolve()))
    assert settings == {
        "registered": {"a": 1},
        "macro": 5,
        "constant": 42,
        "called": [200],
        "lent": 2,
        "imported": "bound",
        "external": 3,
        "scoped": True,
    }


def test_a_binding_that_is_needed_and_cannot_travel_says_what_to_do():
    gin.bind_parameter("drivetrain.load.gym_kwargs", {"lock": threading.Lock()})
    with pytest.raises(WorkerError, match=r"binding drivetrain.load.gym_kwargs cannot be.*inside"):
        ParallelPyEnvironment([lambda: suite_gymnasium.load("CartPole-v1")])


def test_so_does_a_registered_environment(monkeypatch):
    lock = threading.Lock()
    spec = gymnasium.envs.registration.EnvSpec("Locked-v0", lambda: lock)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(WorkerError, match=r"environment Locked-v0 cannot be.*inside"):
        ParallelPyEnvironment([lambda: suite_gymnasium.load("Locked-v0")])


def test_workers_do_without_tensorflow_when_the_parent_has_run_it():
    import tensorflow as tf

    def make():
        env = suite_gymnasium.load("CartPole-v1")
        env.get_info = lambda: {"loaded": "tensorflow" in sys.modules}
        return env

    assert tf.reduce_sum(tf.ones(3)) == 3
    with ParallelPyEnvironment([make]) as env:
        env.reset()
        assert env.step(tf.constant([1])).is_mid().all()
        assert env.get_info()["loaded"].tolist() == [False]
