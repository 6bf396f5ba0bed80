"""What can go wrong with a recording."""

__all__ = ["RecordingError"]


class RecordingError(Exception):
    """A recording cannot be written or read. The message names the file and the cause."""
