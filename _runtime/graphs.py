"""Lets code that does without TensorFlow tell that a `tf.function` is tracing it."""

import sys
from typing import TypeVar

T = TypeVar("T")


def is_tracing() -> bool:
    """Whether this call is part of a trace, and so would run once however often the graph does."""
    inside_function = getattr(sys.modules.get("tensorflow"), "inside_function", None)
    return inside_function is not None and bool(inside_function())


def without_autograph(function: T) -> T:
    """Marks a function as `tf.autograph.experimental.do_not_convert` does, without importing it."""
    setattr(function, "autograph_info__", None)  # noqa: B010
    return function
