"""Imports TensorFlow and TF-Agents, which needs `tf.keras` to be Keras 2.

Import this module before anything that loads TensorFlow. `import keras` gives Keras 3 either way.
"""

import importlib
from typing import Any

from ..._runtime.tf_agents_imports import allow_tf_agents_imports, prepare_for_tf_agents

allow_tf_agents_imports()
tf: Any = prepare_for_tf_agents()
tf_agents: Any = importlib.import_module("tf_agents")
