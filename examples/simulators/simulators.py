"""Two research simulators that speak dm_env, for `--env simulators:NAME` in this folder.

Each needs only a `seed` method, so that jobs can repeat and replay its episodes.
"""

import importlib

import gin
import numpy as np


@gin.configurable
def lab2d(level="chase_eat", observations=("WORLD.RGB",)):
    """A level of DeepMind Lab2D."""
    import dmlab2d
    from dmlab2d import runfiles_helper

    lab = dmlab2d.Lab2d(runfiles_helper.find(), {"levelName": level})

    class Seeded(dmlab2d.Environment):
        def seed(self, seed):
            self.__init__(lab, list(observations), seed)

    return Seeded(lab, list(observations))


@gin.configurable
def moog(task="pong", level=0):
    """One of MOOG's example tasks."""
    from moog.environment import Environment

    class Seeded(Environment):
        def seed(self, seed):
            np.random.seed(seed)  # noqa: NPY002 - MOOG draws from the global generator.

    config = importlib.import_module(f"moog_demos.example_configs.{task}").get_config(level)
    return Seeded(**config)
