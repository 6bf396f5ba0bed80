"""Lets a gin file name any Python object, as a run does for what it was given from Python."""

import functools
import pkgutil
from collections.abc import Sequence
from typing import Any, NoReturn

from .._runtime import configurable
from .errors import JobError

__all__ = ["imported"]


class NotImportableError(JobError):
    """A setting names an object that this process cannot find."""


class UntrustedError(NotImportableError):
    """A run names code from outside Drivetrain, and has been opened without `trust_code`."""

    def __init__(self, name: object) -> None:
        super().__init__(f"it names {name!r}.")


class Untrusted:
    """A placeholder that is bound instead of untrusted code, and raises when it is needed."""

    def __init__(self, name: object) -> None:
        self._name = name

    def __deepcopy__(self, memo: object) -> NoReturn:  # Gin evaluates a binding by copying it.
        raise UntrustedError(self._name)


@configurable
def imported(
    _name_: str, _args_: Sequence[Any] = (), _call_: bool = False, _uses_: str = "", **keywords: Any
) -> Any:
    """The object `module:name`, with any arguments bound as by `functools.partial`.

    Args:
        _name_: `module:name`; or in angle brackets, a description of an object that cannot be
            imported, such as a lambda.
        _args_: Positional arguments. All other bindings are keyword arguments.
        _call_: Whether to call the object and return its result.
        _uses_: A checksum of data that is too large to write down, for comparing settings.
    """
    try:
        target = pkgutil.resolve_name(_name_)
    except (ImportError, AttributeError, ValueError) as error:
        cause = "" if _name_.startswith(("<", "__main__:")) else f" ({error})"
        raise NotImportableError(f"{_name_} cannot be imported{cause}.") from None
    if _call_:
        return target(*_args_, **keywords)
    return functools.partial(target, *_args_, **keywords) if _args_ or keywords else target
