"""What can go wrong with a recording."""


class RecordingError(Exception):
    """A recording cannot be written or read. The message names the file and the cause."""
