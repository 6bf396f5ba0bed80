"""Whatever imports TF-Agents runs in a child process.

Its switch turns `tf.keras` into Keras 2 and its gin names make ours ambiguous, for good. The other
tests must see neither.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

CHECKS = Path(__file__).parent / "legacy_keras"


def python(*arguments):
    variables = {k: v for k, v in os.environ.items() if k != "TF_USE_LEGACY_KERAS"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


def test_with_the_real_package():
    files = sorted(CHECKS.glob("*_check.py"))
    assert files
    done = python("-m", "pytest", "-q", "--disable-warnings", "-p", "no:cacheprovider", *files)
    assert done.returncode == 0, done.stdout + done.stderr


def test_importing_too_late_says_what_to_do_and_changes_nothing():
    done = python(
        "-c",
        "import atexit, os, tensorflow\n"
        "atexit.register(lambda: print(os.environ.get('TF_USE_LEGACY_KERAS')))\n"
        "import drivetrain.interop.tf_agents",
    )
    assert "Import drivetrain.interop.tf_agents before tensorflow" in done.stderr
    assert (done.returncode, done.stdout) == (1, "None\n")


def test_a_missing_extra_gives_the_install_command():
    hide = "import sys; sys.modules['tf_agents'] = None"
    done = python("-c", f"{hide}; import drivetrain.interop.tf_agents")
    assert done.stderr.endswith('pip install ".[tf-agents]"\n')


def test_the_job_sets_the_switch_itself(tmp_path):
    short = "--steps=1200", "--gin_param=drivetrain.train.eval_interval = 1200"
    done = python(
        "-m", "drivetrain", "train", "tf_agents_dqn_cartpole", f"--root_dir={tmp_path}", *short
    )
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])["loss"] > 0
