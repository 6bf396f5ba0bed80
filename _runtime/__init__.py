"""What any part may need: gin registration, argument checks, optional imports, seeds and files."""
