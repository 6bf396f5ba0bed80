"""The ring of frames behind replay, and how it is written and sampled."""
