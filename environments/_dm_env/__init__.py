"""The adapters to and from dm_env."""
