"""TF-Agents' evaluation helpers, at its path."""

from .._runtime.tf_agents_imports import allow_tf_agents_imports

allow_tf_agents_imports()
