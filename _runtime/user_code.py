"""Tells a user's own code from Drivetrain's, Python's and that of installed packages."""

import sys
import sysconfig

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_INSTALLED = "site-packages", "dist-packages"


def package_of(kind: type) -> str:
    """The top-level package that defines a class."""
    return str(kind.__module__).partition(".")[0]


def is_script(module: str) -> bool:
    """Whether it is the script or notebook that was started, also by `multiprocessing`."""
    return module in ("__main__", "__mp_main__")


def is_users_module(module: str) -> bool:
    """Whether it is the script, or is loaded from a file outside any installed package."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None or str(module).partition(".")[0] == "drivetrain":
        return is_script(module)
    is_installed = file.startswith(_LIBRARIES) or any(name in file for name in _INSTALLED)
    return is_script(module) or not is_installed
