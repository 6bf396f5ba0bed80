"""Array specs, nests, and the plumbing that every other folder shares."""
