"""Scripts like TF-Agents' tutorials print the same with only the package's name changed."""

import drivetrain.interop.tf_agents  # noqa: F401 - It must come before TensorFlow.

# isort: split

import runpy
import subprocess
import sys
from pathlib import Path

SCRIPTS = sorted((Path(__file__).parents[1] / "ported").glob("*.py"))
WITHOUT_TF_AGENTS = """if True:
    import pathlib, sys
    sys.modules["tf_agents"] = None
    for path in map(pathlib.Path, sys.argv[1:]):
        ported = pathlib.Path(path.name).with_stem(f"ported_{path.stem}")
        ported.write_text(path.read_text().replace("tf_agents", "drivetrain"))
        __import__(ported.stem)
"""


def test_the_scripts_agree(tmp_path, capsys):
    assert len(SCRIPTS) == 4
    for script in SCRIPTS:
        runpy.run_path(str(script))
    # The switch to Keras 2 is passed on, as one script uses TensorFlow Probability.
    command = [sys.executable, "-c", WITHOUT_TF_AGENTS, *SCRIPTS]
    ours = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ours.returncode == 0, ours.stderr
    assert ours.stdout.splitlines() == capsys.readouterr().out.splitlines()
