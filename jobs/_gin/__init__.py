"""Reading, checking and storing gin settings."""
