"""Policies: the base class, and random, scripted and Keras policies."""
