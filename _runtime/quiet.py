"""Silences TensorFlow where it writes to standard error whatever its settings."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def silenced_stderr() -> Iterator[None]:
    """Drops log messages, and what native code writes to standard error."""
    disabled = logging.root.manager.disable
    sys.stderr.flush()
    original = os.dup(2)
    try:
        logging.disable(logging.WARNING)
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(original, 2)
        os.close(original)
        logging.disable(disabled)
