"""Drivetrain collects reinforcement-learning experience for TensorFlow."""
