"""Drivers, which step a policy in an environment, and evaluation."""
