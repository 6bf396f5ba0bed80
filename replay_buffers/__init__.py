"""Replay: one ring of frames, sampled uniformly or by priority."""
