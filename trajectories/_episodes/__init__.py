"""Summing and joining episodes and their infos."""
