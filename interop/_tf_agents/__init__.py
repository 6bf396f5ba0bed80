"""The bridge to TF-Agents."""
