"""How a part says that it has not been restored exactly.

A `set_state` that falls short warns with one of these classes and does the best that it can. A job
gathers the warnings, and goes on or stops according to their class.
"""

import contextlib
import warnings
from collections.abc import Iterable, Iterator

Warned = list[tuple[type[Warning], str]]
"""The class and the text of some warnings, in a form that can be sent to another process."""


class InexactWarning(UserWarning):
    """What follows may differ from an unbroken run, and nothing could prevent that."""


class ChangeWarning(InexactWarning):
    """The environment was built or played otherwise than when it was saved.

    That is to be expected of one that does not repeat itself, and on another machine.
    """


class LostStateWarning(InexactWarning):
    """Something had changed that was neither saved nor rebuilt by playing again."""


class RegroupedWarning(LostStateWarning):
    """Rows that share some state are spread over processes otherwise than when they were saved."""


@contextlib.contextmanager
def gathered() -> Iterator[Warned]:
    """Holds back all warnings. The list has each of them once when the block has ended."""
    found: Warned = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield found
    found += dict.fromkeys((x.category, str(x.message)) for x in caught or ())


def repeat(warned: Iterable[tuple[type[Warning], str]]) -> None:
    """Gives each of the gathered warnings once."""
    for category, text in dict.fromkeys(warned):
        warnings.warn(text, category, stacklevel=3)
