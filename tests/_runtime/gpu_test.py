"""What is decided by device. The list of devices is made up, so nothing here runs on a GPU."""

import os
import subprocess
import sys

import keras
import pytest
import tensorflow as tf

from drivetrain._runtime import machine, tf_randomness
from drivetrain._runtime.exactness import InexactWarning
from drivetrain.agents._parts.gradient_step import uses_xla
from drivetrain.drivers._ray.actor import ActorSetup, RayActor
from drivetrain.environments._workers.process_setup import ProcessSetup
from tests.fakes import batch_lasting

GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"


@pytest.fixture(autouse=True)
def gpus(monkeypatch):
    """The visible GPUs, each as its memory growth and its logical devices."""
    found = []
    monkeypatch.setattr(tf.config, "get_visible_devices", {"GPU": found}.get)
    monkeypatch.setattr(tf.config.experimental, "get_memory_growth", lambda gpu: gpu[0])
    monkeypatch.setattr(tf.config, "get_logical_device_configuration", lambda gpu: gpu[1])
    monkeypatch.setenv(GROWTH, "")  # So that it is put back afterwards.
    monkeypatch.delenv(GROWTH)
    return found


@pytest.mark.parametrize(
    ("gpu", "before", "after"),
    [
        ((None, None), None, "true"),
        ((None, None), "false", "false"),
        ((False, None), None, None),
        ((None, ["a limit"]), None, None),
    ],
)
def test_a_job_lets_memory_grow_unless_the_user_has_chosen(gpus, gpu, before, after):
    gpus.append(gpu)
    if before:
        os.environ[GROWTH] = before
    tf_randomness.seed_libraries(0)
    assert os.environ.get(GROWTH) == after


def test_the_command_lets_memory_grow_without_loading_tensorflow():
    script = f"""
import atexit, os, sys
from drivetrain.jobs._commands import cli
atexit.register(lambda: print(os.getenv("{GROWTH}"), "tensorflow" in sys.modules))
cli.main()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == "true False"


def test_xla_leaves_out_convolutions_only_on_a_cpu(gpus):
    kernels = [keras.Variable("zeros", (3, 3, 1, 1))]
    assert [uses_xla(x, kernels) for x in (True, False, "always")] == [False, False, True]
    gpus.append((None, None))
    assert [uses_xla(x, kernels) for x in (True, False, "always")] == [True, False, True]


def test_an_actor_that_computed_on_a_gpu_does_not_continue_exactly(gpus):
    actor = RayActor()
    actor.build(ActorSetup(lambda *_: batch_lasting(2), ProcessSetup(), [], {}, {}), 1, 0, None)
    actor.reset()
    assert not machine.uses_gpu()
    assert actor.set_state(actor.get_state()) == []
    gpus.append((None, None))
    ((kind, text),) = actor.set_state(actor.get_state())
    assert kind is InexactWarning
    assert "GPU" in text
