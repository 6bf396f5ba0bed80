"""Runs what starts Ray or a tracker in a process that can reach only loopback."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
GUARD = CHECKOUT / "tools" / "loopback_only"


def why_it_cannot_run(packages):
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        return f"{missing[0]} is not installed."
    try:
        trial = subprocess.run([GUARD, "true"], capture_output=True, text=True)
    except OSError as error:
        return f"The guard does not run: {error}"
    return f"The guard cannot be set up: {trial.stderr.strip()}" if trial.returncode else None


def guarded_python(*packages):
    """A function that runs Python under the guard, with its arguments."""
    if reason := why_it_cannot_run(packages):
        (pytest.fail if os.environ.get("DRIVETRAIN_REQUIRE_GUARD") else pytest.skip)(reason)

    def run(*arguments):
        command = [GUARD, sys.executable, *arguments]
        return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)

    return run


def run_checks(python, folder):
    """Runs the `*_check.py` files in a folder, none of whose tests may skip."""
    result = python("-m", "pytest", "-q", "-o", "python_files=*_check.py", folder)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " skipped" not in result.stdout.splitlines()[-1]
