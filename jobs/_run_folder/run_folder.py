"""The files that a training run leaves."""

import contextlib
import itertools
import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ..._runtime.files import atomic_write, lock_folder, sync_folder
from ..._runtime.output import printable
from ..errors import JobError
from .learning_curve import draw_learning_curve
from .log_lines import describe_figures, figures_in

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


class RunFolder:
    """Writes a run's files. While it is entered, no other job can enter the same folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._closing = contextlib.ExitStack()

    def __enter__(self) -> Self:
        try:
            lock_folder(self.path, self._closing)
            with contextlib.suppress(PermissionError):
                sync_folder(self.path.resolve().parent)
        except OSError as error:
            self._closing.close()
            cause = "another job is running there" if type(error) is BlockingIOError else error
            raise JobError(f"Cannot run in {self.path}: {cause}.") from error
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def require_unused(self) -> None:
        """Refuses a folder in which a new run would overwrite something."""
        for name in (RESULT, METRICS, CONFIG, CURVE, TENSORBOARD):
            if (self.path / name).exists():
                raise JobError(
                    f"{self.path} holds a run's {name} but no checkpoint to continue from. "
                    "Choose another --root_dir."
                )

    def require_log(self, log_bytes: int) -> None:
        """Refuses to continue from a log that is damaged, or shorter than at the checkpoint."""
        path = self.path / METRICS
        if (path.stat().st_size if path.exists() else 0) < log_bytes:
            raise JobError(f"{path} has lost lines since the checkpoint was saved.")
        if log_bytes:
            read_log(self.path, log_bytes)

    def begin(self, config: str) -> None:
        """Starts or continues the run."""
        (self.path / RESULT).unlink(missing_ok=True)
        with atomic_write(self.path / CONFIG) as draft:
            draft.write(config.encode())

    def draw_curve(self, title: str) -> None:
        """Draws the returns logged so far."""
        draw_learning_curve(read_log(self.path), title, self.path / CURVE)

    def finish(
        self,
        title: str,
        about: Mapping[str, Any],
        best: Mapping[str, Any] | None,
        stopped_by: str | None,
    ) -> dict[str, Any]:
        """Writes the result, from `about` and the log's last and `best` lines, and announces it."""
        self.draw_curve(title)
        last, best = read_log(self.path)[-1], best or {}
        scores = "eval_mean_return", "eval_std_return", "eval_mean_length", "eval_capped_episodes"
        result = dict(about) | {x: last.get(x) for x in ("env_steps", "train_seconds", *scores)}
        result |= (figures := figures_in(last))
        of_best = "env_steps", "eval_mean_return", *figures
        result |= {f"best_{name}": best.get(name) for name in of_best}
        result["stopped_by"] = stopped_by
        with atomic_write(self.path / RESULT) as file:
            file.write(f"{to_json(result, indent=2)}\n".encode())
        text = f"{stopped_by} ended the run. " * bool(stopped_by) + _summary(result, last, best)
        print(printable(f"{text}The run is in {self.path}"))
        return result


def _summary(result: Mapping[str, Any], last: Mapping[str, Any], best: Mapping[str, Any]) -> str:
    """Sentences about the last evaluation, and about the best if that is another."""
    figures, has_returns = describe_figures(figures_in(last)), "eval_mean_return" in last
    spent = f"after {last['env_steps']:,} steps and {last['train_seconds']:.1f} s. "
    text = f"On held-out episodes: {figures}, {spent}"
    if has_returns:
        text = f"Mean return {last['eval_mean_return']:,.5g} over {result['eval_episodes']} "
        text += f"episodes, {spent}"
        if capped := result["eval_capped_episodes"]:
            text += f"{capped} of them reached drivetrain.train.eval_max_episode_steps. "
        text += f"Its figures are {figures}. " * bool(figures)
    if best and best["env_steps"] != last["env_steps"]:
        text += f"The best policy, from step {best['env_steps']:,}, "
        if has_returns:
            return f"{text}scores {best['eval_mean_return']:,.5g} on fresh episodes. "
        return f"{text}has {describe_figures(figures_in(best))}. "
    return text


def read_log(root_dir: Path, size: int | None = None) -> list[dict[str, Any]]:
    """The lines in the first `size` bytes of a run's metrics; by default, all complete lines."""
    path = root_dir / METRICS
    data = path.read_bytes() if path.exists() else b""
    log = []
    end = data.rfind(b"\n") + 1 if size is None else size
    for number, line in enumerate(data[:end].splitlines(keepends=True), 1):
        metrics = _from_json(line) if line.endswith(b"\n") else None
        if not (metrics and all(isinstance(x, int | float | None) for x in metrics.values())):
            raise JobError(
                f"{path}, line {number}, is damaged. Restore the file from a copy, or choose "
                "another --root_dir."
            )
        log.append(metrics)
    return log


def read_result(root_dir: Path) -> dict[str, Any] | None:
    """A run's result, if it has finished."""
    path = root_dir / RESULT
    if not path.exists():
        return None
    if result := _from_json(path.read_bytes()):
        return result
    raise JobError(f"{path} is damaged. Delete it, and the run's command writes it again.")


def _from_json(data: bytes) -> dict[str, Any] | None:
    """A line of the log, or the result; `None` if it is neither."""
    with contextlib.suppress(ValueError, RecursionError):
        fields = json.loads(data)
        if isinstance(fields, dict) and isinstance(fields.get("env_steps"), int):
            return fields
    return None


def to_json(fields: Mapping[str, Any], indent: int | None = None) -> str:
    """A flat JSON object, in which NaN and the infinities are `null`."""
    finite = {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in fields.items()
    }
    return json.dumps(finite, indent=indent, allow_nan=False, ensure_ascii=False)
