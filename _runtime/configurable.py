"""Registration with gin."""

from typing import TypeVar, cast

import gin

T = TypeVar("T")


def configurable(target: T) -> T:
    """Lets gin bind the arguments of a class or function as `drivetrain.<name>.<argument>`."""
    return cast(T, gin.configurable(module="drivetrain")(target))
