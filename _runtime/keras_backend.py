"""Explains what goes wrong when Keras is set to another backend than TensorFlow."""

import sys
import traceback

_LOADERS = "keras.src.backend", "keras.src.backend.config"
_REMEDY = "Drivetrain's networks need TensorFlow's: run with KERAS_BACKEND=tensorflow"


def require_tensorflow_backend() -> None:
    """Refuses a Keras that has loaded with another backend."""
    if (backend := sys.modules["keras"].config.backend()) != "tensorflow":
        raise ValueError(f"Keras has the backend {backend!r}. {_REMEDY}")


def failed_backend(error: BaseException) -> str | None:
    """What to tell the user, if the error arose as Keras imported another backend."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        names = frame.f_globals
        is_loading = names.get("__name__") in _LOADERS and frame.f_code.co_name == "<module>"
        if is_loading and "backend" in names and (backend := names["backend"]()) != "tensorflow":
            return f"Keras cannot load the backend {backend!r}. {_REMEDY}"
    return None
