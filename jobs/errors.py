"""Mistakes that the command line reports in one line, without a traceback."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._runtime import blame
from .._runtime.keras_backend import failed_backend
from ..environments.parallel_py_environment import WorkerError

__all__ = ["JobError"]

_OUR_FOLDER = Path(__file__).parents[1]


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
    """An exception's message and notes on one line, less the call stacks of gin and workers."""
    text = _without_stack(error) if isinstance(error, WorkerError) else str(error)
    return blame.on_one_line(text, *blame.notes(error))


def _without_stack(error: WorkerError) -> str:
    event, _, stack = str(error).partition("\n")
    if not stack.lstrip().startswith("Traceback"):  # It crashed or hung; innermost call first.
        for file, line, function in re.findall(r'File "(.+)", line (\d+) in (\S+)', stack):
            if blame.is_users_file(file) and not Path(file).is_relative_to(_OUR_FOLDER):
                return f"{event} It was at {blame.place(file, line, function)}."
    return event


def explanation(error: BaseException, is_plain: bool) -> str | None:
    """The line that reports an error, with the place in a user's code from which it came.

    Args:
        error: An exception that still has its traceback, as do its causes.
        is_plain: Whether the message alone is enough when no user's code is to blame. If not, the
            result is then `None`.
    """
    causes = [error]
    while (cause := causes[-1].__cause__) is not None and cause not in causes:
        causes.append(cause)
    if advice := next(filter(None, map(failed_backend, causes)), None):
        return advice
    if isinstance(error, JobError):
        where = next(filter(None, map(blame.origin, reversed(causes))), None)
        if where and where not in str(error):
            return f"{blame.without_notes(one_line(error)).removesuffix('.')}. Raised by {where}."
    elif blame.origin(error) and not isinstance(error, WorkerError):
        return blame.describe(error)
    return one_line(error) if is_plain else None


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
    """Raises if a user's `part` lacks any of the space-separated attribute names in `members`."""
    if missing := [member for member in members.split() if not hasattr(part, member)]:
        raise JobError(f"{type(part).__name__} is not {kind}: it lacks {', '.join(missing)}.")
