"""Mistakes that the command line reports in one line, without a traceback."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator

__all__ = ["JobError"]


class JobError(Exception):
    """Something that the user can put right. The message names the cause.

    Attributes:
        settings: The names of gin parameters that may be to blame, the likeliest first.
    """

    def __init__(self, message: str, *settings: str) -> None:
        super().__init__(message)
        self.settings = settings


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """` Did you mean 'x'?` for the choice closest to `wrong`, or nothing if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(wrong.lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def one_line(error: BaseException) -> str:
    """An exception's message and notes on one line, less the call stack that gin appends."""
    text = " ".join([str(error), *getattr(error, "__notes__", ())])
    return " ".join(re.sub(r"\n\s*In call to configurable .*", "", text).split())


@contextlib.contextmanager
def blamed_on(subject: str, *settings: str) -> Iterator[None]:
    """Turns the errors that bad arguments cause into a `JobError` about `subject`."""
    try:
        yield
    except (ValueError, TypeError) as error:
        cause = one_line(error)
        # A message about an argument starts with its name.
        raise JobError(f"{subject}: {cause}", *re.findall(r"^\w+", cause), *settings) from error


def require_members(part: object, kind: str, members: str) -> None:
    """Refuses a user's part of a job that lacks any of the `members`, which spaces separate."""
    if missing := [member for member in members.split() if not hasattr(part, member)]:
        raise JobError(f"{type(part).__name__} is not {kind}: it lacks {', '.join(missing)}.")
