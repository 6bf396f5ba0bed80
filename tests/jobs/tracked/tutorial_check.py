"""Follows docs/tutorial.md from top to bottom, as a reader would."""

import contextlib
import re
import runpy
import shlex
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import gin

from drivetrain.jobs._commands import cli

PAGE = (Path(__file__).parents[3] / "docs" / "tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", PAGE)[1:]  # The first installs.
FILES = {named[1]: text for _, text in BLOCKS if (named := re.match(r"# (\w+\.\w+)\n", text))}
ALONE = (
    "import runpy, sys; sys.modules.update(drivetrain=None, tensorflow=None, gymnasium=None);"
    "runpy.run_path(sys.argv[1])"
)


def run_command(line, stack):
    """Commands and scripts run in this process, to import TensorFlow once. The server does not."""
    match shlex.split(line):
        case "drivetrain", *arguments:
            assert cli.run(arguments) == 0, line
        case "python", script, "&":
            server = stack.enter_context(subprocess.Popen([sys.executable, "-c", ALONE, script]))
            stack.callback(server.kill)
        case "python", script:
            runpy.run_path(script, run_name="__main__")
        case "sleep", _:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", 8000)) == 0:
                        break
                time.sleep(0.1)
        case _:
            raise AssertionError(line)
    gin.clear_config()


def without_figures(line):
    return " ".join(re.sub(r"-?\d[\d,.]*", "N", line).split())


def test_the_served_policy_beats_the_rule_as_the_page_shows(tmp_path, monkeypatch, capsys):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    printed = ""
    with contextlib.ExitStack() as stack:
        for language, text in BLOCKS:
            if language == "sh":
                for line in text.splitlines():
                    run_command(line, stack)
            elif language == "text":
                printed += (latest := capsys.readouterr().out)
                for sentence in re.split(r"\n|\. ", text.strip()):
                    is_optional = sentence.startswith("The best policy")  # It may be the last.
                    assert is_optional or without_figures(sentence) in without_figures(latest)

    def figures(pattern):
        return [float(x.replace(",", "")) for x in re.findall(pattern, printed)]

    best_rule = max(figures(r"(?m)^\d\.\d (\d+)$"))
    assert figures(r"The served policy earns (\d+)")[0] > 1.1 * best_rule
    monday, friday = figures(r"order (\d+)")
    assert friday > 1.5 * monday
    with contextlib.closing(sqlite3.connect("mlflow.db")) as store:
        counts = dict(store.execute("select key, count(*) from metrics group by 1"))
    assert (counts["info_stock"], counts["eval_success_rate"]) == (100, 5)
