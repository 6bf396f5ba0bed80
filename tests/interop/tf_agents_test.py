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


def test_importing_too_late_gives_one_line_and_gin_tf_works(tmp_path):
    config = tmp_path / "old.gin"
    config.write_text(
        "import gin.tf.external_configurables\n"
        "train.agent = @tf.keras.optimizers.Adam\n"
        "train.seed = %tf.float32\n"
        "import tf_agents.agents\n"
    )
    script = f"""if True:
        import atexit, os
        from drivetrain.jobs._commands import cli
        atexit.register(lambda: print(os.environ.get("TF_USE_LEGACY_KERAS")))
        assert cli.run(["train", {str(config)!r}]) == 1
        import drivetrain.interop.tf_agents
    """
    done = python("-c", script)
    assert "old.gin, line 4: TF-Agents needs Keras 2, but" in done.stderr
    assert done.stderr.count("or start Python with TF_USE_LEGACY_KERAS=1.") == 2
    assert "tf_agents/__init__.py" not in done.stderr
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "None")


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
