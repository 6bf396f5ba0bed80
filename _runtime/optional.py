"""Imports of packages that Drivetrain does not require."""

import importlib
from types import ModuleType


def import_optional(module: str, requirement: str, *more: str) -> ModuleType:
    """Imports a module, or says in one line how to install it.

    Args:
        module: Its dotted name.
        requirement: What to give pip, such as "bsuite" or "minari[hdf5]".
        *more: Whatever else the same feature needs.
    """
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != package:  # The package is there, and something it needs is not.
            raise
        names = " ".join(f'"{name}"' for name in (requirement, *more))
        message = f"{package} is not installed. Run: pip install {names}"
        raise ModuleNotFoundError(message, name=package) from None
