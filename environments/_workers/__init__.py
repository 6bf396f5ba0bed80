"""The worker processes behind `ParallelPyEnvironment`."""
