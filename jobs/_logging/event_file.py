"""Scalars for TensorBoard."""

import contextlib
import math
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._runtime.quiet import without_native_notices
from ...recordings._format import tfrecord
from .._run_folder.run_folder import TENSORBOARD, read_log

_OUR_NAME = re.compile(r"events\.out\.tfevents\.(\d+)")  # Other writers add their host.


class TensorBoardLogger:
    """Writes a new event file. Writes are flushed, so a full disk raises `OSError` here.

    This file and our earlier ones in the folder together hold each line of the log once. The
    earlier files keep their wall times, and lose only the events that the log no longer has.
    """

    def start(self, settings: Mapping[str, Any]) -> int:
        with without_native_notices():
            from tensorboard.compat.proto.event_pb2 import Event, SessionLog

        self._event, root_dir = Event, Path(settings["root_dir"])
        folder, log = root_dir / TENSORBOARD, read_log(root_dir)
        folder.mkdir(exist_ok=True)
        names = filter(None, (_OUR_NAME.fullmatch(path.name) for path in folder.iterdir()))
        earlier = {int(name[1]): folder / name[0] for name in names}
        steps, held = [line["env_steps"] for line in log], 0
        for second in sorted(earlier):
            held += self._truncate_to_match(earlier[second], steps[held:])

        # TensorBoard reads files in the order of their names, whatever the clock has done.
        second = max(int(time.time()), max(earlier, default=0) + 1)
        self._file = (folder / f"events.out.tfevents.{second}").open("xb")
        self._write(Event(wall_time=time.time(), file_version="brain.Event:2"))
        # This makes a TensorBoard that is running forget what was just cut.
        start, last = SessionLog(status=SessionLog.START), int(steps[held - 1] if held else -1)
        self._write(Event(wall_time=time.time(), step=last + 1, session_log=start))
        return last

    def _truncate_to_match(self, path: Path, steps: Sequence[int]) -> int:
        """Cuts a file where it is damaged or departs from `steps`. Counts the steps kept."""
        held = size = 0
        with path.open("r+b") as file:
            with contextlib.suppress(ValueError):
                while True:
                    event = self._event.FromString(tfrecord.read_record(file))
                    if event.HasField("summary"):
                        if held == len(steps) or event.step != steps[held]:
                            break
                        held += 1
                    size = file.tell()
            file.truncate(size)
        return held

    def write(self, metrics: Mapping[str, float]) -> None:
        """Writes the finite metrics of a log line, at its `env_steps`."""
        event = self._event(wall_time=time.time(), step=metrics["env_steps"], summary={})
        for name, value in metrics.items():
            if name != "env_steps" and math.isfinite(value):
                event.summary.value.add(tag=name, simple_value=value)
        self._write(event)

    def _write(self, event: Any) -> None:
        self._file.write(tfrecord.frame(event.SerializeToString()))
        self._file.flush()

    def close(self) -> None:
        """Closes the file."""
        self._file.close()
