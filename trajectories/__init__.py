"""The records of experience, and the operations over `[batch, time]` data."""
