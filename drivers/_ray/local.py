"""Starts a Ray that listens on loopback only, and contacts nothing outside this machine.

Ray has no public settings for that, so this module alone replaces private names of Ray's, and only
while Ray starts. Ray's token authentication, which is on by default, keeps out other local users.
"""

import contextlib
import os
import pkgutil
from collections.abc import Mapping
from types import ModuleType
from typing import Any

# The processes of the new Ray inherit these.
_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Each takes loopback as its address, on Linux too.
    "RAY_USAGE_STATS_ENABLED": "0",
}
_REPLACEMENTS = {
    # This process read the first of those variables when it imported Ray.
    ("ray._private.ray_constants", "ENABLE_RAY_CLUSTER"): False,
    # Without a dashboard, that server only gathers usage statistics. Even if those are off, it asks
    # the cloud metadata addresses for the provider's name.
    ("ray._private.node:Node", "start_api_server"): lambda *_, **__: None,
}
# Unless it is told that there is no TPU, Ray asks a metadata address about any /dev/accel* device.
_OPTIONS = {"include_dashboard": False, "resources": {"TPU": 0}}


def start(ray: ModuleType, **options: Any) -> None:
    """Calls `ray.init` for a new local Ray, and leaves this process's settings as they were."""
    if (mode := os.environ.get("RAY_AUTH_MODE", "token")).lower() != "token":
        raise ValueError(
            f"With RAY_AUTH_MODE={mode}, every user of this machine could run code as you on a "
            "local Ray. Unset it, or start Ray yourself and give its address."
        )
    with contextlib.ExitStack() as stack:
        for (path, name), replacement in _REPLACEMENTS.items():
            try:
                owner = pkgutil.resolve_name(path)
                stack.callback(setattr, owner, name, getattr(owner, name))
            except (ImportError, AttributeError):
                raise ValueError(
                    f"Drivetrain cannot keep Ray {ray.__version__} on loopback, as it has no "
                    f"{path}.{name}. Install Ray 2.61, or start Ray yourself and give its address."
                ) from None
            setattr(owner, name, replacement)
        stack.callback(set_variables, own_variables())
        set_variables(_VARIABLES)
        ray.init("local", **_OPTIONS, **options)


def own_variables() -> dict[str, str | None]:
    """This process's values of the variables that `start` sets, with None for one that is unset."""
    return {name: os.environ.get(name) for name in _VARIABLES}


def set_variables(values: Mapping[str, str | None]) -> None:
    """Sets environment variables, and removes those whose value is None."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
