"""The metrics, at TF-Agents' paths. Those in `observers` are built on them."""
