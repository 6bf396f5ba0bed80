"""Stepping batches, in one process and in workers. Boundaries do not count as steps."""

import functools
from collections.abc import Callable
from typing import Any

from .. import collectors
from ..case import NOISY_REPEATS, Case, Run
from ..collectors import cartpole
from ..peers import SB3, TIANSHOU, TORCHRL

CARTPOLES = 64
ROWS = 16
WORKERS = 2
EPISODE_STEPS = 200
LOOPS_IN_A_MILLISECOND = 30_000

NETWORK = Case(
    "collect_batch",
    "64 CartPoles, 64x64 tanh policy, stored",
    "steps",
    size=128,
    repeats=NOISY_REPEATS,
)


def collecting(env: Any, length: int) -> Run:
    import keras
    import numpy as np

    from drivetrain.drivers.py_driver import PyDriver
    from drivetrain.policies.keras_policy import KerasPolicy

    keras.utils.set_random_seed(0)
    env.seed(0)
    small = keras.initializers.Orthogonal(gain=0.01)  # As in SB3, so episodes are equally long.
    model = keras.Sequential(
        [
            keras.Input((4,)),
            keras.layers.Dense(64, "tanh"),
            keras.layers.Dense(64, "tanh"),
            keras.layers.Dense(2, kernel_initializer=small),
        ]
    )

    @functools.cache  # Built in the first call, so conversion counts as compiling.
    def driver() -> Any:
        policy = KerasPolicy(env.time_step_spec(), env.action_spec(), model, seed=0)
        return PyDriver(env, policy, [])

    time_step = env.reset()

    def run() -> int:
        nonlocal time_step
        unroll, time_step, _ = driver().unroll(time_step, (), length)
        return int(np.count_nonzero(~unroll.trajectory.is_boundary()))

    return run


def batch_of(make: Callable[[], Any], rows: int, workers: int) -> Any:
    """Our batch of the Gymnasium environments that `make` builds; in this process for 0 workers."""
    from drivetrain.environments import suite_gymnasium
    from drivetrain.environments.batched_py_environment import BatchedPyEnvironment
    from drivetrain.environments.parallel_py_environment import ParallelPyEnvironment

    def row() -> Any:
        return suite_gymnasium.wrap(make())

    if workers:
        return ParallelPyEnvironment([row] * rows, num_workers=workers)
    return BatchedPyEnvironment([row() for _ in range(rows)])


def enter_collectors(
    case: Case, rows: int, over_peers: float, of_bare: float | None = None
) -> None:
    """Enters the peers and the bare loop, with the least ratios that ours should have to them."""
    for name, peer, set_up, target in (
        ("Stable-Baselines3", SB3, collectors.sb3, over_peers),
        ("TorchRL", TORCHRL, collectors.torchrl, over_peers),
        ("Tianshou", TIANSHOU, collectors.tianshou, over_peers),
        ("Bare Gymnasium loop", None, collectors.bare, of_bare),
    ):
        case.contender(name, peer, at_least=target)(functools.partial(set_up, rows))


@NETWORK.contender("Drivetrain")
def drivetrain_network(length: int) -> Run:
    return collecting(batch_of(cartpole, CARTPOLES, workers=0), length)


@NETWORK.contender("Drivetrain, two workers")
def drivetrain_network_in_workers(length: int) -> Run:
    return collecting(batch_of(cartpole, CARTPOLES, WORKERS), length)


enter_collectors(NETWORK, CARTPOLES, over_peers=1.8, of_bare=0.75)


def synthetic(shape: tuple[int, ...], loops: int) -> Any:
    """An environment whose step is a fixed loop in Python, and which shows bytes of this shape."""
    import gymnasium
    import numpy as np

    class Synthetic(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
            super().reset(seed=seed)
            self.time = 0
            return np.zeros(shape, np.uint8), {}

        def step(self, action: Any) -> Any:
            total = 0
            for number in range(loops):
                total ^= number
            self.time += 1
            return np.full(shape, self.time, np.uint8), 1.0, False, self.time == EPISODE_STEPS, {}

    return Synthetic()


def stepping(make: Callable[[], Any], workers: int, length: int) -> Run:
    """Counts steps by their rewards: each has 1, and a boundary 0."""
    import numpy as np

    env = batch_of(make, ROWS, workers)
    env.seed(0)
    env.reset()
    actions = np.random.default_rng(0).integers(2, size=(length, ROWS))
    return lambda: int(sum(np.count_nonzero(env.step(action).reward) for action in actions))


def stepping_async(make: Callable[[], Any], length: int) -> Run:
    """With its defaults: a process for each row, shared memory, and a copy of each observation."""
    import gymnasium
    import numpy as np

    env = gymnasium.vector.AsyncVectorEnv([make] * ROWS)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(2, size=(length, ROWS))
    return lambda: int(sum(np.count_nonzero(env.step(action)[1]) for action in actions))


def enter_ours(case: Case, make: Callable[[], Any], speed_up: float | None = None) -> None:
    case.contender("Drivetrain, two workers")(functools.partial(stepping, make, WORKERS))
    one_process = case.contender("Drivetrain, one process", at_least=speed_up)
    one_process(functools.partial(stepping, make, 0))


def enter_gymnasium(case: Case, make: Callable[[], Any]) -> None:
    case.contender("Gymnasium AsyncVectorEnv", at_least=1)(functools.partial(stepping_async, make))


SLOW = Case("workers_slow", "16 environments that compute for about 1 ms a step", "steps", size=50)
enter_ours(SLOW, functools.partial(synthetic, (4,), LOOPS_IN_A_MILLISECOND), speed_up=1.7)

CHEAP = Case("workers_cheap", "16 CartPoles, random actions", "steps", size=200)
enter_ours(CHEAP, cartpole)
enter_gymnasium(CHEAP, cartpole)

IMAGES = Case("workers_images", "16 environments with 84x84x4 images", "steps", size=200)
images = functools.partial(synthetic, (84, 84, 4), 0)
enter_ours(IMAGES, images)
enter_gymnasium(IMAGES, images)
