"""What a run knows about itself: its code, its behaviour, its specs and its packages."""
