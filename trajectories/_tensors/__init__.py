"""How the ops check their `[batch, time]` arguments, and how they are compiled."""
