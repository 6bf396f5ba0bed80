"""Scalars for TensorBoard."""

import math
import time
from collections.abc import Mapping
from pathlib import Path

from ..._runtime.quiet import without_native_notices


class EventFile:
    """A new event file in `folder`, written at once, so that a full disk raises `OSError` here."""

    def __init__(self, folder: Path) -> None:
        with without_native_notices():
            from tensorboard.compat.proto.event_pb2 import Event
            from tensorboard.summary.writer.record_writer import RecordWriter

        self._event = Event
        self._records = RecordWriter((folder / f"events.out.tfevents.{time.time():.0f}").open("wb"))
        self._records.write(Event(file_version="brain.Event:2").SerializeToString())

    def add(self, metrics: Mapping[str, float | None]) -> None:
        """Writes the finite metrics of a log line, at its `env_steps`."""
        event = self._event(wall_time=time.time(), step=metrics["env_steps"])
        for name, value in metrics.items():
            if name != "env_steps" and value is not None and math.isfinite(value):
                event.summary.value.add(tag=name, simple_value=value)
        self._records.write(event.SerializeToString())
        self._records.flush()

    def close(self) -> None:
        """Closes the file."""
        self._records.close()
