"""Imports of packages that Drivetrain does not require."""

import importlib
from types import ModuleType


def import_optional(module: str, requirement: str) -> ModuleType:
    """Imports a module, or says in one line how to install it.

    Args:
        module: Its dotted name.
        requirement: What to give pip, such as "bsuite" or "drivetrain[envpool]".
    """
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != package:  # The package is there, and something it needs is not.
            raise
        message = f'{package} is not installed. Run: pip install "{requirement}"'
        raise ModuleNotFoundError(message, name=package) from None
