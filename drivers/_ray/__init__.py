"""The actors behind `RayDriver`."""
