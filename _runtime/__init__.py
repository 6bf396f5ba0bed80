"""What any part may need: gin registration, argument checks, optional imports, seeds and files."""

from .arguments import check_flags, checked_count, checked_number
from .registration import configurable

__all__ = ["check_flags", "checked_count", "checked_number", "configurable"]
