"""Loggers, which get a job's settings and every line of its log."""

import contextlib
import importlib.util
import json
import math
import os
import re
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from .._runtime import configurable
from .._runtime.files import atomic_write
from ._run_folder.run_folder import RESULT

__all__ = ["Logger", "MLflowLogger", "WandbLogger"]

_MAX_NAME, _MAX_PARAMETER = 250, 6000  # MLflow's limits.


class Logger(Protocol):
    """What `train(loggers=...)` takes. If a method raises, the job warns and trains on.

    A logger that has `runs_apart = True` is pickled to a process of its own, so that the job never
    waits for it.
    """

    def start(self, settings: Mapping[str, Any]) -> int | None:
        """Begins or continues a run. After an error, `close` and `start` are called again.

        Args:
            settings: Plain values by name, such as "train.seed"; and the run's "root_dir".

        Returns:
            The last `env_steps` that the logger holds of this run, or 0. It then gets all later
            lines, each once. With `None` it gets the lines that this job writes.
        """

    def write(self, line: Mapping[str, float]) -> None:
        """Takes one line of the log. It has "env_steps", and NaN for a figure that is not known."""

    def close(self) -> None:
        """Ends what `start` began."""


@configurable
class MLflowLogger:
    """Tracks a run in MLflow, from the extra `mlflow`. The run's `mlflow.json` keeps its id.

    Args:
        tracking_uri: By default MLflow's own: `MLFLOW_TRACKING_URI`, or `sqlite:///mlflow.db`.
        experiment: Its name. By default `MLFLOW_EXPERIMENT_NAME`, or MLflow's "Default".
    """

    runs_apart = True

    def __init__(self, tracking_uri: str | None = None, experiment: str | None = None) -> None:
        _require("mlflow")
        self._uri, self._experiment = tracking_uri and str(tracking_uri), experiment

    def start(self, settings: Mapping[str, Any]) -> int:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # The job tries again itself.
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        mlflow = importlib.import_module("mlflow")

        self._entities, self._root_dir = mlflow.entities, Path(settings["root_dir"])
        self._client = client = mlflow.MlflowClient(self._uri)
        run = self._stored_run(mlflow.MlflowException) or self._new_run()
        self._id, known = run.info.run_id, run.data.params
        texts = {_mlflow_name(name): str(x)[:_MAX_PARAMETER] for name, x in settings.items()}
        new = [mlflow.entities.Param(*pair) for pair in texts.items() if pair[0] not in known]
        # MLflow lets no parameter change, as `steps` does when a run is extended.
        changed = [mlflow.entities.RunTag(x, y) for x, y in texts.items() if known.get(x, y) != y]
        client.log_batch(self._id, params=new, tags=changed, synchronous=True)
        client.update_run(self._id, "RUNNING")
        return int(run.data.metrics.get("env_steps", 0))

    def _stored_run(self, failure: type[Exception]) -> Any:
        """The run's own in this store, unless it was deleted. A run has an id for each store."""
        for run_id in _read(self._root_dir, "mlflow").get("ids", ()):
            try:
                if (run := self._client.get_run(run_id)).info.lifecycle_stage == "active":
                    return run
            except failure as error:
                if getattr(error, "error_code", None) != "RESOURCE_DOES_NOT_EXIST":
                    raise
        return None

    def _new_run(self) -> Any:
        client = self._client
        name = self._experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME", "Default")
        found = client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else client.create_experiment(name)
        run = client.create_run(experiment, run_name=self._root_dir.name)
        others = _read(self._root_dir, "mlflow").get("ids", ())
        _write(self._root_dir, "mlflow", {"ids": [run.info.run_id, *others]})
        return run

    def write(self, line: Mapping[str, float]) -> None:
        now, step = int(time.time() * 1000), int(line["env_steps"])
        metrics = [
            self._entities.Metric(_mlflow_name(name), value, now, step)
            for name, value in _finite(line).items()
        ]
        self._client.log_batch(self._id, metrics=metrics, synchronous=True)

    def close(self) -> None:
        status = "FINISHED" if (self._root_dir / RESULT).exists() else "KILLED"
        self._client.set_terminated(self._id, status)


@configurable
class WandbLogger:
    """Tracks a run in Weights & Biases, from the extra `wandb`. Its `wandb.json` keeps the id.

    Args:
        project: Its name.
        **init_arguments: Further ones of `wandb.init`, such as `mode="offline"` or `tags`.
    """

    runs_apart = True

    def __init__(self, project: str | None = None, **init_arguments: Any) -> None:
        _require("wandb")
        self._arguments = {"project": project, **init_arguments}

    def start(self, settings: Mapping[str, Any]) -> int:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        wandb = importlib.import_module("wandb")

        self._root_dir = root_dir = Path(settings["root_dir"])
        stored = _read(root_dir, "wandb") or {"ids": [secrets.token_hex(8)], "offline_steps": 0}
        run_id = self._arguments.get("id") or stored["ids"][0]
        held = stored["offline_steps"] if run_id in stored["ids"] else 0
        self._note(run_id, held)
        arguments = {"name": root_dir.name, "dir": str(root_dir), "resume": "allow"}
        arguments |= self._arguments | {"id": run_id}
        config = {**settings, **self._arguments.get("config", {})}
        self._run = run = wandb.init(**arguments | {"config": config, "allow_val_change": True})
        return int(max(held, 0 if run.offline else run.step - 1))

    def write(self, line: Mapping[str, float]) -> None:
        self._run.log(_finite(line), step=int(line["env_steps"]), commit=True)
        if self._run.offline:  # No server can say later how far the run is.
            self._note(self._run.id, int(line["env_steps"]))

    def _note(self, run_id: str, offline_steps: int) -> None:
        _write(self._root_dir, "wandb", {"ids": [run_id], "offline_steps": offline_steps})

    def close(self) -> None:
        self._run.finish(0 if (self._root_dir / RESULT).exists() else 1)


def _require(package: str) -> None:
    """Looks for the package without importing it, which the logger's own process does."""
    if importlib.util.find_spec(package) is None:
        message = f'{package} is not installed. Run: pip install "drivetrain[{package}]"'
        raise ModuleNotFoundError(message, name=package)


def _finite(line: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in line.items() if math.isfinite(value)}


def _mlflow_name(name: str) -> str:
    """`name` as a plain relative path, with `_` for each character that MLflow refuses."""
    return re.sub(r"[^\w.\- :/]|(?<![\w\- :])[./]|/$", "_", name[:_MAX_NAME])


def _read(root_dir: Path, tracker: str) -> dict[str, Any]:
    """What `_write` kept. A run that has moved keeps that, but a copy of a run starts anew."""
    fields = _fields_in(root_dir, tracker)
    if fields and (origin := Path(fields["root_dir"])).resolve() != root_dir.resolve():
        if set(fields["ids"]) & set(_fields_in(origin, tracker).get("ids", ())):
            return {}
        _write(root_dir, tracker, fields)
    return fields


def _fields_in(root_dir: Path, tracker: str) -> dict[str, Any]:
    with contextlib.suppress(OSError):
        return dict(json.loads((root_dir / f"{tracker}.json").read_bytes()))
    return {}


def _write(root_dir: Path, tracker: str, fields: Mapping[str, Any]) -> None:
    with atomic_write(root_dir / f"{tracker}.json") as file:
        file.write(json.dumps({**fields, "root_dir": str(root_dir)}).encode())
