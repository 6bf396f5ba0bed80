"""`python -m drivetrain`."""

from .jobs.cli import main

if __name__ == "__main__":
    main()
