"""Has TF-Agents 0.19 take our environments and specs, and run on today's NumPy."""

from .loader import tf, tf_agents  # First: it must come before whatever loads TensorFlow.

# isort: split

from typing import Any

import numpy as np

from ...environments.py_environment import PyEnvironment
from ...specs import ArraySpec, Nest
from .records import to_tf_agents


def repair() -> None:
    """Changes three names in TF-Agents, in ways that only turn errors into results."""
    tf_agents.environments.PyEnvironment.register(PyEnvironment)
    from_spec = tf_agents.specs.tensor_spec.from_spec

    def from_any_spec(spec: Nest) -> Nest:
        has_ours = any(isinstance(leaf, ArraySpec) for leaf in tf.nest.flatten(spec))
        return from_spec(to_tf_agents(spec) if has_ours else spec)

    tf_agents.specs.tensor_spec.from_spec = tf_agents.specs.from_spec = from_any_spec
    tf_agents.networks.categorical_projection_network.int = _int_of_one_element


def _int_of_one_element(value: Any) -> int:
    """That module calls `int` on an array of shape `[1]`, which NumPy 2.4 refuses."""
    return int(np.reshape(value, ()))
