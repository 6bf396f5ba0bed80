import os
import subprocess
import sys

from drivetrain._runtime.quiet import without_native_notices

TALKATIVE = """
import logging, sys

print("printed on import", file=sys.stderr)
logging.basicConfig(format="mine: %(message)s")
logging.warning("logged on import")
"""
ACTING = """
import logging, sys
import keras
import drivetrain

class Talkative(keras.layers.Dense):
    def call(self, inputs):
        print("printed while tracing", file=sys.stderr)
        return super().call(inputs)

env = drivetrain.load("CartPole-v1")
model = keras.Sequential([keras.Input((4,)), Talkative(2)])
policy = drivetrain.KerasPolicy(env.time_step_spec(), env.action_spec(), model, backend="litert")
print("built", file=sys.stderr)
policy.action(env.reset())
assert logging.root.handlers == [] and logging.root.manager.disable == 0
"""


def test_only_known_notices_are_dropped(capfd):
    with without_native_notices():
        os.write(2, b"mine\nINFO: Created TensorFlow Lite XNNPACK delegate for CPU.\n")
        os.write(2, b"I0000 00:00:1.0  7 simulator.cc:1] mine too\n")
    os.write(2, b"later\n")
    assert capfd.readouterr().err == "mine\nI0000 00:00:1.0  7 simulator.cc:1] mine too\nlater\n"


def test_what_a_module_says_while_a_config_imports_it_is_shown(tmp_path):
    (tmp_path / "talkative.py").write_text(TALKATIVE)
    command = ["-m", "drivetrain", "check", "cue_recall", "--gin_param=import talkative"]
    process = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True)
    assert process.stderr == b"printed on import\nmine: logged on import\n"


def test_compiling_a_policy_keeps_its_output_and_leaves_the_root_logger_alone():
    process = subprocess.run([sys.executable, "-c", ACTING], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert set(process.stderr.partition("built\n")[2].splitlines()) == {"printed while tracing"}
