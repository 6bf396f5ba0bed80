"""Lets a gin file name any Python object, as a run does for what it was given from Python."""

import functools
import pkgutil
from collections.abc import Sequence
from typing import Any

from .._runtime import configurable
from .errors import JobError

__all__ = ["imported"]


class NotImportableError(JobError):
    """A setting names an object that this process cannot find."""


@configurable
def imported(
    _name_: str, _args_: Sequence[Any] = (), _call_: bool = False, _uses_: str = "", **keywords: Any
) -> Any:
    """The object `module:name`, with any arguments bound as by `functools.partial`.

    Args:
        _name_: In angle brackets, it describes an object that no import gives, such as a lambda.
        _args_: Positional arguments. All other bindings are keyword arguments.
        _call_: Whether to call it now.
        _uses_: What tells it from another of its name, when settings are compared.
    """
    try:
        target = pkgutil.resolve_name(_name_)
    except (ImportError, AttributeError, ValueError) as error:
        cause = "" if _name_.startswith(("<", "__main__:")) else f" ({error})"
        raise NotImportableError(f"{_name_} cannot be imported{cause}.") from None
    if _call_:
        return target(*_args_, **keywords)
    return functools.partial(target, *_args_, **keywords) if _args_ or keywords else target
