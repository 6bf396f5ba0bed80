"""Whole episodes on disk."""

from ._flat_logs import from_arrays

__all__ = ["from_arrays"]
