"""Lets one record of specs pass the `isinstance` checks of both Drivetrain and TF-Agents.

TF-Agents is never imported here: whoever builds one of its agents has loaded it already.
"""

import functools
import sys
from typing import Any

from .nest import Nest

_PACKAGE = __name__.partition(".")[0]


class _EqualsFirstBase(type):
    """Nests match only if their named tuples' classes are equal."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.__bases__[0]

    def __hash__(cls) -> int:
        return hash(cls.__bases__[0])


def joint(record: Nest) -> Nest:
    """One of our records as an instance of TF-Agents' class too, if that is loaded."""
    ours: Any = type(record)
    package, _, path = ours.__module__.partition(".")
    theirs = getattr(sys.modules.get(f"tf_agents.{path}"), ours.__name__, None)
    if package != _PACKAGE or theirs is None or isinstance(record, theirs):
        return record
    return _joint_class(ours, theirs)(*record)


@functools.cache
def _joint_class(ours: Any, theirs: type) -> Any:
    members = {"__slots__": (), "__reduce__": lambda record: (joint, (ours(*record),))}
    return _EqualsFirstBase(ours.__name__, (ours, theirs), members)
