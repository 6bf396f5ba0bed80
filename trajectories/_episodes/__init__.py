"""Finding, cutting, summing and joining episodes."""
