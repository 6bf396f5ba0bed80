"""The files that a training run leaves."""

import itertools
import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import checkpoints
from .errors import JobError

CONFIG = "operative_config.gin"
METRICS = "metrics.jsonl"
RESULT = "result.json"
CURVE = "learning_curve.png"
TENSORBOARD = "tensorboard"


def fresh_path(name: str) -> Path:
    """A folder under `runs/` that does not exist yet, and that no other process would choose."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for path in map(Path("runs").joinpath, names) if not path.exists())


def require_unused(path: Path) -> None:
    """Refuses a folder in which a run would overwrite something."""
    for name in (RESULT, METRICS, CONFIG, CURVE, TENSORBOARD, checkpoints.FOLDER):
        if (path / name).exists():
            raise JobError(f"{path} already holds a run's {name}. Choose another --root_dir.")


class RunFolder:
    """Claims a folder for one run, and writes to it."""

    def __init__(self, path: Path, config: str) -> None:
        import tensorflow as tf

        require_unused(path)
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            (path / METRICS).touch(exist_ok=False)  # Of two jobs that race here, one fails.
            (path / CONFIG).write_text(config, encoding="utf-8")
        except OSError as error:
            raise JobError(f"Cannot start a run in {path}: {error}") from error
        self._summary = tf.summary
        self._events = tf.summary.create_file_writer(str(path / TENSORBOARD))

    def log(self, figures: Mapping[str, float]) -> None:
        """Appends a line to the metrics and TensorBoard's events; it must have `env_steps`."""
        with (self.path / METRICS).open("a", encoding="utf-8") as file:
            file.write(to_json(figures) + "\n")
        with self._events.as_default(step=int(figures["env_steps"])):
            for name, value in figures.items():
                if name != "env_steps" and math.isfinite(value):
                    self._summary.scalar(name, value)

    def read_log(self) -> list[dict[str, float | None]]:
        """Every line that has been logged."""
        with (self.path / METRICS).open(encoding="utf-8") as file:
            return [json.loads(line) for line in file]

    def write_result(self, result: Mapping[str, Any]) -> None:
        """Marks the run as finished. The file appears whole or not at all."""
        partial = self.path / f"{RESULT}.partial"
        partial.write_text(to_json(result, indent=2) + "\n", encoding="utf-8")
        partial.replace(self.path / RESULT)

    def close(self) -> None:
        """Flushes TensorBoard's events."""
        self._events.close()


def to_json(fields: Mapping[str, Any], indent: int | None = None) -> str:
    """A flat JSON object, in which NaN and the infinities are `null`."""
    finite = {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in fields.items()
    }
    return json.dumps(finite, indent=indent, allow_nan=False, ensure_ascii=False)
