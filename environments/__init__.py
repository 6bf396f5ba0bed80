"""Environments: the base class, adapters, wrappers and batches."""
