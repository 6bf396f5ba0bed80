"""A job's `data`: reading it, and training on it alone."""
