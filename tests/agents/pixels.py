"""A task that shows its answer in a picture."""

import numpy as np

from drivetrain import ArraySpec, BatchedPyEnvironment, BoundedArraySpec, Cnn, PyDriver
from drivetrain.environments.py_environment import PyEnvironment
from drivetrain.trajectories import time_step as ts


class Lamps(PyEnvironment):
    """The left or the right half is lit. Naming it pays 1. The vector is noise."""

    def __init__(self, seed=0, continuous=False, masked=False):
        super().__init__()
        self._continuous, self._masked = continuous, masked
        self.seed(seed)

    def seed(self, seed):
        self._rng = np.random.default_rng(seed)

    def observation_spec(self):
        spec = {"image": BoundedArraySpec((8, 8, 1), np.uint8, 0, 255)}
        spec["vector"] = ArraySpec((2,), np.float64)
        return spec | ({"action_mask": ArraySpec((3,), bool)} if self._masked else {})

    def action_spec(self):
        if self._continuous:
            return BoundedArraySpec((1,), np.float32, -1, 1)
        return BoundedArraySpec((), np.int64, 0, 1 + self._masked)

    def _reset(self):
        self._side = self._rng.integers(2)
        image = np.zeros((8, 8, 1), np.uint8)
        image[:, 4 * self._side : 4 * self._side + 4] = 255
        self._seen = {"image": image, "vector": self._rng.normal(0, 0.1, 2)}
        self._seen |= {"action_mask": [True, True, False]} if self._masked else {}
        return ts.restart(self._seen)

    def _step(self, action):
        assert action != 2
        said = int(action[0] > 0) if self._continuous else action
        return ts.termination(self._seen, float(said == self._side))


def steered_lamps():
    return Lamps(continuous=True)


def lamps(rows=8, **settings):
    return BatchedPyEnvironment([Lamps(row, **settings) for row in range(rows)])


def small_cnn():
    return Cnn((4,), (3,), (2,), (8,))


def learn(env, agent, unrolls):
    """The metrics of each update."""
    driver, position, metrics = PyDriver(env, agent.collect_policy, []), (env.reset(), ()), []
    for done in range(unrolls):
        unroll, *position = driver.unroll(*position, 16)
        metrics.append(agent.train(unroll, done / unrolls))
    return metrics
