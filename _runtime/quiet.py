"""Drops the notices that TensorFlow gives whatever its settings, and nothing else.

They would put seven lines around every job's output, and around a mistake's one line.
"""

import contextlib
import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator

_NATIVE_NOTICE = re.compile(
    rb"(?m)^(WARNING: All log messages before absl|INFO: Created TensorFlow Lite|To enable the "
    rb"following instructions|[IW]\d{4} .* (port|cpu_feature_guard|devices|single_machine|reader"
    rb"|cudart_stub|loader|mlir_\w+|flatbuffer_export|tf_tfl_\w+)\.cc:\d+\]).*\n"
)
_LOGGED_NOTICE = re.compile(r"trackable_obj|(tensorflow|tf_agents).* is deprecated")
_redirecting = threading.RLock()


@contextlib.contextmanager
def without_native_notices() -> Iterator[None]:
    """Holds back standard error, and passes on the rest at the end. Keep users' code outside."""
    with _redirecting, tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as stderr:
        sys.stderr.flush()
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(stderr.fileno(), 2)
            held.seek(0)
            stderr.write(_NATIVE_NOTICE.sub(b"", held.read()))


@contextlib.contextmanager
def without_logged_notices() -> Iterator[None]:
    """Filters TensorFlow's loggers, and keeps it from configuring the root logger."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return not _LOGGED_NOTICE.search(record.getMessage())

    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, ("absl", "tensorflow")):
            logger.addFilter(is_wanted)
            stack.callback(logger.removeFilter, is_wanted)
        if not logging.root.handlers and logging.lastResort:  # Or absl calls `basicConfig`.
            logging.root.addHandler(logging.lastResort)
            stack.callback(logging.root.removeHandler, logging.lastResort)
        yield
