"""Keeps a job alive when what it prints cannot be shown."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO


@contextlib.contextmanager
def forgiving_output() -> Iterator[None]:
    """Drops output once its reader has gone, and escapes characters that its encoding lacks."""
    output, errors = (_Forgiving(stream or io.StringIO()) for stream in (sys.stdout, sys.stderr))
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            yield
        finally:
            output.flush()  # Or Python's own last flush would fail, and change the exit status.


class _Forgiving:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._even_without_reader():
            try:
                self._stream.write(text)
            except UnicodeEncodeError:
                encoding = self._stream.encoding
                self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def flush(self) -> None:
        with self._even_without_reader():
            self._stream.flush()

    @contextlib.contextmanager
    def _even_without_reader(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):  # A closed pipe, or terminal.
                raise
            own = self._stream.fileno()
            lost = [own]
            for other in (1, 2):  # After `2>&1`, native code writes to the same pipe.
                with contextlib.suppress(OSError):
                    lost += [other] if os.path.sameopenfile(own, other) else []
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                for descriptor in lost:
                    os.dup2(nowhere.fileno(), descriptor)


def printable(text: str) -> str:
    """`text` with escapes in place of the characters that would steer a terminal."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)
