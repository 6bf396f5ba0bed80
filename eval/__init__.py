"""TF-Agents' evaluation helpers, at its path."""
