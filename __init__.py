"""Drivetrain collects reinforcement-learning experience for TensorFlow."""

import sys

from . import _moved

sys.meta_path.append(_moved.Importer())
