"""Lets `tf_agents` and `gin.tf`, which were written for older TensorFlows, be imported."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType

# Past Python 3.11, only uv can lift TF-Agents' pins, by the overrides in our pyproject.toml.
_PIP = "pip" if sys.version_info < (3, 12) else "uv pip"
_INSTALL = f'In a clone of Drivetrain, run: {_PIP} install ".[tf-agents]"'
_SWITCH = "TF_USE_LEGACY_KERAS"
_TOO_LATE = (
    "TF-Agents needs Keras 2, but TensorFlow has already loaded with Keras 3. Import "
    f"drivetrain.interop.tf_agents before tensorflow and keras, or start Python with {_SWITCH}=1."
)


def prepare_for_tf_agents() -> ModuleType:
    """TensorFlow, with Keras 2 as `tf.keras`. It reads that switch as it loads."""
    for package in ("tf_agents", "tf_keras"):
        if find_spec(package) is None:  # Say so before touching the switch.
            raise ModuleNotFoundError(f"{package} is not installed. {_INSTALL}", name=package)
    if "tensorflow" not in sys.modules:
        os.environ[_SWITCH] = "1"
    tensorflow = importlib.import_module("tensorflow")
    if not tensorflow.keras.layers.Layer.__module__.startswith("tf_keras"):
        raise ImportError(_TOO_LATE)
    return tensorflow


class _TFAgentsLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        prepare_for_tf_agents()
        super().exec_module(module)


class _GinTFLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        """The package's own code only adds a hook for `tf.estimator`, which is gone."""


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, *_: object) -> ModuleSpec | None:
        loader = {"tf_agents": _TFAgentsLoader, "gin.tf": _GinTFLoader}.get(name)
        if loader is None or (spec := PathFinder.find_spec(name, path)) is None or not spec.origin:
            return None
        spec.loader = loader(name, spec.origin)
        return spec


_FINDER = _Finder()


def allow_tf_agents_imports() -> None:
    """From now on, `import tf_agents` and `import gin.tf` work. TF-Agents' paths call this."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
