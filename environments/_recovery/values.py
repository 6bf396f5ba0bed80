"""Converts common immutable objects, such as dates, to and from their constructors' arguments."""

import sys
from collections.abc import Callable
from typing import Any

from ..._runtime.user_code import package_of

_DATE = "year", "month", "day"
_TIME = "hour", "minute", "second", "microsecond", "tzinfo", "fold"

Arguments = tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]]
"""The positional arguments, and the keyword arguments as `(name, value)` pairs."""


def _by_name(*names: str) -> Callable[[Any], Arguments]:
    return lambda value: ((), tuple((name, getattr(value, name)) for name in names))


def _in_order(*names: str) -> Callable[[Any], Arguments]:
    return lambda value: (tuple(getattr(value, name) for name in names), ())


def _as_text(value: Any) -> Arguments:
    return (str(value),), ()


_ARGUMENTS: dict[str, Callable[[Any], Arguments]] = {
    "builtins.complex": _in_order("real", "imag"),
    "builtins.range": _in_order("start", "stop", "step"),
    "builtins.slice": _in_order("start", "stop", "step"),
    "datetime.date": _by_name(*_DATE),
    "datetime.datetime": _by_name(*_DATE, *_TIME),
    "datetime.time": _by_name(*_TIME),
    "datetime.timedelta": _by_name("days", "seconds", "microseconds"),
    "datetime.timezone": lambda x: (x.__getinitargs__(), ()),
    "decimal.Decimal": _as_text,
    "fractions.Fraction": _in_order("numerator", "denominator"),
    "pandas.NaTType": _as_text,
    "pandas.Period": lambda x: ((), (("ordinal", x.ordinal), ("freq", x.freqstr))),
    "pandas.Timedelta": _in_order("asm8"),
    "pandas.Timestamp": lambda x: ((int(x.asm8.view("i8")),), (("unit", x.unit), ("tz", x.tz))),
    "pathlib.PosixPath": _as_text,
    "pathlib.PurePosixPath": _as_text,
    "pathlib.PureWindowsPath": _as_text,
    "uuid.UUID": _as_text,
    "zoneinfo.ZoneInfo": _in_order("key"),
}


def name_of(kind: type) -> str | None:
    """The name of `kind` if it is one of the supported classes; otherwise `None`."""
    name = f"{package_of(kind)}.{kind.__name__}"
    return name if name in _ARGUMENTS else None


def arguments_of(name: str, value: Any) -> Arguments:
    """What `made_from` needs to make an equal value."""
    return _ARGUMENTS[name](value)


def made_from(name: str, arguments: Arguments) -> Any:
    """Builds a value of a supported class. A checkpoint cannot have any other class built."""
    if name not in _ARGUMENTS:
        raise ValueError(f"{name} is not a kind of value that a checkpoint may hold.")
    package, _, kind = name.replace("NaTType", "Timestamp").partition(".")
    __import__(package)
    return getattr(sys.modules[package], kind)(*arguments[0], **dict(arguments[1]))
