"""Resumes environments after a checkpoint or a crash: episodes are restored or truncated."""
