"""TF-Agents' metrics, at its paths, over those in `observers`."""

from .._runtime.tf_agents_imports import allow_tf_agents_imports

allow_tf_agents_imports()
