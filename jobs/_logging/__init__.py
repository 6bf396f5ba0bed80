"""How the lines of a job's log reach its files and its loggers."""
