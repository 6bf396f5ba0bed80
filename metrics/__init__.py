"""TF-Agents' metrics, at its paths, over those in `observers`."""
