"""Finds whose code raised an exception, and says so in one line."""

import re
import sysconfig
import traceback
from pathlib import Path
from types import FrameType

from .output import printable

_PACKAGE = __name__.partition(".")[0]
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_NOTE = re.compile(r"Raised by (?:the environment( in row \d+)|the observer (.+?))\.(?: |$)")
_WORKER_NOTE = re.compile(
    r"Worker \d+ \(.*?\) raised (?:.* Raised by (.+, at .+?)\.(?: |$))?", re.MULTILINE
)


def is_users_file(name: str) -> bool:
    """Whether a frame's file is real, and no part of Python or of an installed package."""
    path = Path(name)
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    generated = path.name.startswith("__autograph")
    return not (installed or generated or path.is_relative_to(_STANDARD_LIBRARY)) and path.is_file()


def origin(error: BaseException) -> str | None:
    """`the wrapper Bonus in row 1, at bonus.py, line 12, in step`; `None` if the code is ours.

    The line is the innermost in a user's file, unless an installed environment raised below it.
    """
    for note in getattr(error, "__notes__", ()):
        if from_worker := _WORKER_NOTE.match(note):  # The traceback stayed there.
            return from_worker[1]
    named = [found for note in notes(error) if (found := _NOTE.match(note))]
    row = next((note[1] for note in named if note[1]), "")
    observer = next((note[2] for note in named if note[2]), None)
    is_refusal = type(error).__module__.partition(".")[0] == _PACKAGE
    where = subject = None
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        code = frame.f_code
        is_method = code.co_argcount and "." in code.co_qualname.rpartition("<locals>.")[2]
        owner = type(frame.f_locals.get(code.co_varnames[0] if is_method else "self"))
        is_environment = hasattr(owner, "step") and hasattr(owner, "reset")
        if _is_ours(frame):
            if is_environment and is_refusal and not where:
                break  # A check of ours, which the wrappers further out have only passed on.
            continue
        is_observer = observer in (owner.__name__, code.co_name)
        if not where and (is_environment or is_observer or is_users_file(code.co_filename)):
            where = place(code.co_filename, line, code.co_name)
            subject = "your code"
        if is_environment:
            is_wrapper = any(base.__name__.endswith("Wrapper") for base in owner.__mro__)
            subject = f"the {'wrapper' if is_wrapper else 'environment'} {owner.__name__}{row}"
            break
    if observer:
        subject = f"the observer {observer}"
    return f"{subject}, at {where}" if where else subject


def describe(error: BaseException) -> str:
    """An exception's type, its message and its `origin`, on one line."""
    remarks = notes(error)
    if where := origin(error):
        remarks = [f"Raised by {where}.", *map(without_notes, remarks)]
    headline = on_one_line(f"{type(error).__name__}: {error}").removesuffix(":").removesuffix(".")
    return on_one_line(f"{headline}.", *remarks)


def place(file: str, line: int | str, function: str) -> str:
    """`bonus.py, line 12, in step`, with the path from the working folder if it lies within."""
    path = Path(file)
    short = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"{short}, line {line}, in {function}"


def notes(error: BaseException) -> list[str]:
    """Its notes, less the one in which a worker repeats it with a traceback."""
    return [note for note in getattr(error, "__notes__", ()) if not _WORKER_NOTE.match(note)]


def on_one_line(*texts: str) -> str:
    """The texts joined, less the call stack that gin appends to a message."""
    words = re.sub(r"\n\s*In call to configurable .*", "", " \n".join(texts)).split()
    return printable(" ".join(words))


def without_notes(text: str) -> str:
    """`text` less the notes that name a row or an observer, which an `origin` has too."""
    return _NOTE.sub("", text).strip()


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == _PACKAGE
