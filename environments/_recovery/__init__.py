"""Going on after a checkpoint or a crash: episodes are restored, or else truncated."""
