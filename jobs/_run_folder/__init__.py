"""The files that a run leaves: checkpoints, metrics and its result."""
