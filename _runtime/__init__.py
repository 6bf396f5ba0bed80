"""What any part may need: gin registration, argument checks, optional imports, seeds and files."""

from .arguments import check_flags, checked_count, checked_number
from .closing import Closeable
from .optional import import_optional
from .randomness import spawn_seeds
from .registration import configurable

__all__ = [
    "Closeable",
    "check_flags",
    "checked_count",
    "checked_number",
    "configurable",
    "import_optional",
    "spawn_seeds",
]
