"""Imports TensorFlow and TF-Agents, which needs `tf.keras` to be Keras 2.

TensorFlow reads that switch as it loads, so import this module before anything that loads it.
`import keras` gives Keras 3 either way.
"""

import importlib
import importlib.util
import os
import sys
from typing import Any

# Past Python 3.11, only uv can lift TF-Agents' pins, by the overrides in our pyproject.toml.
_PIP = "pip" if sys.version_info < (3, 12) else "uv pip"
_INSTALL = f'In a clone of Drivetrain, run: {_PIP} install ".[tf-agents]"'
_SWITCH = "TF_USE_LEGACY_KERAS"
_TOO_LATE = (
    "TF-Agents needs Keras 2, but TensorFlow has already loaded with Keras 3. Import "
    f"drivetrain.interop.tf_agents before tensorflow and keras, or start Python with {_SWITCH}=1."
)


def _load() -> tuple[Any, Any]:
    for package in ("tf_agents", "tf_keras"):
        if importlib.util.find_spec(package) is None:  # Say so before touching the switch.
            raise ModuleNotFoundError(f"{package} is not installed. {_INSTALL}", name=package)
    if "tensorflow" not in sys.modules:
        os.environ[_SWITCH] = "1"
    tensorflow = importlib.import_module("tensorflow")
    if not tensorflow.keras.layers.Layer.__module__.startswith("tf_keras"):
        raise ImportError(_TOO_LATE)
    return tensorflow, importlib.import_module("tf_agents")


tf, tf_agents = _load()
