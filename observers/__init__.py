"""Observers: callables that a driver hands each step to."""
