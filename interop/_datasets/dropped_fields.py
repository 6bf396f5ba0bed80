"""The fields that the user has told an import to leave out. No other may be left out."""

import shlex
from collections.abc import Iterable


class DroppedFields:
    """Follows an import's `drop` argument, and gathers the fields that it would have to name.

    Args:
        names: Paths such as "steps/observation/task". Each also stands for all that is below it.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names = [names] if isinstance(names, str) else list(names)
        self._unused = set(self._names)
        self._refused: dict[str, str] = {}

    def covers(self, field: str) -> bool:
        """Whether the user has asked to leave this field out."""
        matches = [name for name in self._names if f"{field}/".startswith(f"{name}/")]
        self._unused.difference_update(matches)
        return bool(matches)

    def require(self, field: str, reason: str) -> None:
        """Notes that a recording cannot hold this field, so that `drop` has to cover it."""
        if not self.covers(field):
            self._refused.setdefault(field, reason)

    def is_refused(self, field: str) -> bool:
        """Whether `check` is going to name this field."""
        return field in self._refused

    def check(self, source: str) -> None:
        """Raises `ValueError` if a name matched no field, or a field would be lost unasked."""
        if self._unused:
            raise ValueError(
                f"--drop names {', '.join(sorted(self._unused))}, but {source} has no such field "
                "that can be left out."
            )
        if self._refused:
            fields = ", ".join(f"{field} ({reason})" for field, reason in self._refused.items())
            names = shlex.quote(",".join([*self._names, *self._refused]))
            raise ValueError(
                f"These fields of {source} cannot be imported as they are: {fields}. To leave "
                f"them out, pass --drop={names}"
            )
