"""Array specs, and nests of arrays."""
