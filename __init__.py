"""Drivetrain collects reinforcement-learning experience for TensorFlow.

Each name in `__init__.pyi` is imported on first use, so this loads no TensorFlow.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# TF-Agents is an extra, so `import *` and `help` must not reach for it.
__all__ = [name for name in _names if "agents" not in name.lower()]


def __dir__() -> list[str]:
    return [*globals(), *__all__]
