"""Sampling from a full buffer of a million transitions, of the size of HalfCheetah's.

Each library's result is what its own learner takes: arrays from ours, tensors from SB3's.
"""

from collections.abc import Callable
from typing import Any

from ..case import Case, Run
from ..peers import SB3

CAPACITY = 1_000_000
OBSERVATION, ACTION = 17, 6
EPISODE = 1000
DRAWS = 2**20

SMALL = Case("replay", "Batches of 256 from a million transitions", "transitions", size=256)
LARGE = Case("replay_large", "Batches of 8,192 from a million transitions", "transitions", 8192)


def drawing(draw: Callable[[], Any], count: int) -> Run:
    """A run that calls `draw`, which gives a batch's rewards, until it has `DRAWS` of them."""
    return lambda: sum(len(draw()) for _ in range(DRAWS // count))


def full_buffer(priority_exponent: float) -> Any:
    import numpy as np

    from drivetrain.replay_buffers.replay_buffer import ReplayBuffer
    from drivetrain.specs import nest
    from drivetrain.specs.array_spec import ArraySpec
    from drivetrain.trajectories.time_step import TimeStep
    from drivetrain.trajectories.trajectory import from_episode
    from drivetrain.trajectories.unroll import Unroll

    rng = np.random.default_rng(0)
    seen = rng.random((EPISODE + 1, OBSERVATION), np.float32)
    actions = rng.random((EPISODE, ACTION), np.float32)
    steps = from_episode(seen[:-1], actions, (), rng.random(EPISODE, np.float32))
    led_to = TimeStep(steps.next_step_type, steps.reward, steps.discount, seen[1:])
    episode = nest.stack([Unroll(steps, led_to, ())])
    spec = nest.map_structure(lambda x: ArraySpec.from_array(x[0]), steps)
    episodes = CAPACITY // EPISODE
    buffer = ReplayBuffer(spec, CAPACITY + episodes, priority_exponent=priority_exponent, seed=0)
    for _ in range(episodes):
        buffer.add_unroll(episode)
    return buffer


@LARGE.contender("Drivetrain")
@SMALL.contender("Drivetrain")
def drivetrain_uniform(count: int) -> Run:
    buffer = full_buffer(priority_exponent=0.0)
    return drawing(lambda: buffer.sample_transitions(count).data.next_time_step.reward, count)


@LARGE.contender("Stable-Baselines3", SB3, at_least=1)
@SMALL.contender("Stable-Baselines3", SB3, at_least=1)
def sb3_uniform(count: int) -> Run:
    import numpy as np
    from gymnasium.spaces import Box
    from stable_baselines3.common.buffers import ReplayBuffer

    buffer = ReplayBuffer(CAPACITY, Box(0, 1, (OBSERVATION,)), Box(0, 1, (ACTION,)), device="cpu")
    rng = np.random.default_rng(0)
    # It adds one step a call, so its arrays are filled directly.
    for array in buffer.observations, buffer.next_observations, buffer.actions, buffer.rewards:
        rng.random(dtype=np.float32, out=array)
    for array in buffer.dones, buffer.timeouts:
        array[:, 0] = np.arange(1, CAPACITY + 1) % EPISODE == 0
    buffer.full = True
    return drawing(lambda: buffer.sample(count).rewards, count)


@LARGE.contender("Drivetrain, prioritised, with updates")
@SMALL.contender("Drivetrain, prioritised, with updates")
def drivetrain_prioritised(count: int) -> Run:
    buffer = full_buffer(priority_exponent=0.6)

    def draw() -> Any:
        sample = buffer.sample_transitions(count, importance_exponent=0.4)
        buffer.update_priorities(sample.keys, sample.data.next_time_step.reward)
        return sample.data.next_time_step.reward

    return drawing(draw, count)
