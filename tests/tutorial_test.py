"""Follows docs/tutorial.md from top to bottom, as a reader would."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import gin
import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageSequence

from drivetrain.jobs._commands import cli

PAGE = (Path(__file__).parent.parent / "docs" / "tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", PAGE)
FILES = {named[1]: text for _, text in BLOCKS if (named := re.match(r"# (\w+\.\w+)\n", text))}
ALONE = (
    "import runpy, sys; sys.modules.update(drivetrain=None, tensorflow=None);"
    "runpy.run_path(sys.argv[1])"
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The reader's working folder, with the page's files in it."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("boat", None)
    gymnasium.registry.pop("Boat-v0", None)


def run_command(line):
    """Drivetrain runs in this process, to import TensorFlow once. A script may import neither."""
    program, *arguments = shlex.split(line)
    if program == "drivetrain":
        assert cli.run(arguments) == 0, line
        gin.clear_config()
    else:
        assert program == "python"
        print(subprocess.check_output([sys.executable, "-c", ALONE, *arguments], text=True))


def without_figures(line):
    return " ".join(re.sub(r"-?\d[\d,.]*", "N", line).split())


def test_the_boat_learns_and_the_commands_print_what_the_page_shows(folder, capsys):
    printed = ""
    for language, text in BLOCKS:
        if language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                run_command(line)
        elif language == "text":
            latest = capsys.readouterr().out
            printed += latest
            for sentence in re.split(r"\n|\. ", text.strip()):
                assert without_figures(sentence) in without_figures(latest)
        elif text not in FILES.values():
            exec(compile(text, "tutorial.md", "exec"), {})

    def figure(pattern):
        return float(re.search(pattern, printed)[1])

    assert figure(r"with mean return (\S+),") < -25
    assert figure(r"Mean return (\S+) over 100 episodes") > -10
    assert figure(r"(\d+) of 100 boats") > 50

    assert cli.run(["compare", "runs/rate", "--json"]) == 0
    low, high = json.loads(capsys.readouterr().out)["groups"]
    assert len(low["runs"]) == len(high["runs"]) == 3
    assert low["ci95_high"] < high["ci95_low"]
    for plot in "rates.png", "runs/boat/learning_curve.png":
        assert (folder / plot).read_bytes().startswith(b"\x89PNG")

    with Image.open("boat.gif") as video:
        assert video.info["duration"] == 200  # The boat declares 5 frames a second.
        frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(video)]
    boats = [np.argwhere((frame == 255).all(axis=-1)).mean(axis=0) for frame in frames]
    distances = np.linalg.norm(np.array(boats) - 63.5, axis=-1)
    assert distances[-1] < distances[0] / 2


def test_the_checker_finds_the_mistake_that_the_page_suggests(folder, capsys):
    widened = FILES["boat.py"].replace("self.current), -1, 1)", "self.current), -2, 2)")
    (folder / "boat.py").write_text(widened, encoding="utf-8")
    assert cli.run(["check", "boat:Boat-v0"]) == 1
    assert "bounds" in capsys.readouterr().out
