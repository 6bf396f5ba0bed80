"""`python -m drivetrain`."""

from .jobs._commands.cli import main

if __name__ == "__main__":
    main()
