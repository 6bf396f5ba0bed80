"""Runs `drivetrain train` as a user would."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any


class TrainingError(Exception):
    """The command failed. The message holds what it wrote to standard error."""


def train(config: str, *flags: str, seed: int, prefix: Sequence[str] = ()) -> dict[str, Any]:
    """Trains in a temporary folder, and returns `result.json` with the metrics as its "log".

    `prefix` is a command to run it under, such as Ray's guard.
    """
    with tempfile.TemporaryDirectory() as folder:
        root_dir = Path(folder) / "run"
        arguments = ["train", config, f"--seed={seed}", f"--root_dir={root_dir}"]
        process = subprocess.run(
            [*prefix, sys.executable, "-m", "drivetrain", *arguments, *flags],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode:
            raise TrainingError(f"{config}, seed {seed}: {process.stderr.strip()}")
        result: dict[str, Any] = json.loads((root_dir / "result.json").read_text())
        lines = (root_dir / "metrics.jsonl").read_text().splitlines()
    return result | {"log": [*map(json.loads, lines)]}
