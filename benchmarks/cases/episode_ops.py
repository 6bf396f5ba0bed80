"""Ops on `[batch, time]` data, with inputs already held as each library's tensors.

Ours also run at ten times the size. Rates are per step of output, so that row's
ratio is 1 if time grows linearly and 10 if it grows with the square. The target
leaves room for data that no longer fits the processor's cache.
"""

from typing import Any

from ..case import Case, Run
from ..peers import RSL_RL, TF_AGENTS

ROWS = 4096
DONE_RATE = 0.02
GAMMA, LAMBDA = 0.99, 0.95
FIRST, MID, LAST = range(3)
LINEAR = 2


def stream(steps: int) -> dict[str, Any]:
    """Rows of episodes that terminate at random, as `[ROWS, steps]` tensors."""
    import numpy as np
    import tensorflow as tf

    rng = np.random.default_rng(0)
    last = rng.random((ROWS, steps + 1), np.float32) < DONE_RATE
    last[:, 1:] &= ~last[:, :-1]
    step_types = np.full(last.shape, MID, np.int32)
    step_types[last] = LAST
    step_types[:, 1:][last[:, :-1]] = FIRST
    values = rng.random(last.shape, np.float32)
    arrays = {
        "step_type": step_types[:, :-1],
        "next_step_type": step_types[:, 1:],
        "reward": rng.random((ROWS, steps), np.float32) * ~last[:, :-1],
        "discount": (~last[:, 1:]).astype(np.float32),
        "value": values[:, :-1],
        "next_value": values[:, 1:],
    }
    return {name: tf.constant(array) for name, array in arrays.items()}


def calling(op: Any, *args: Any, **kwargs: Any) -> Run:
    """A run that calls `op` and counts the steps in the tensor that it returns."""
    return lambda: int(op(*args, **kwargs).shape.num_elements())


MASK = Case("mask", "make_timestep_mask, 4096 rows x 1024 steps", "steps", size=1024)


@MASK.contender("Drivetrain, 10x the steps", scale=10, at_most=LINEAR)
@MASK.contender("Drivetrain")
def drivetrain_mask(steps: int) -> Run:
    from drivetrain.trajectories.masks import make_timestep_mask
    from drivetrain.trajectories.time_step import TimeStep

    data = stream(steps)
    time_step = TimeStep(data["next_step_type"], data["reward"], data["discount"], ())
    return calling(make_timestep_mask, time_step)


@MASK.contender("TF-Agents", TF_AGENTS, at_least=8)
def tf_agents_mask(steps: int) -> Run:
    import tensorflow as tf
    from tf_agents.agents.ppo.ppo_utils import make_timestep_mask
    from tf_agents.trajectories import TimeStep

    data = stream(steps)
    time_step = TimeStep(data["next_step_type"], data["reward"], data["discount"], ())
    return calling(tf.function(make_timestep_mask), time_step)


@MASK.contender("One cast, 10x the steps", scale=10)
@MASK.contender("One cast")
def one_cast(steps: int) -> Run:
    """The least that any op of this size costs: it shows what memory alone adds at 10x."""
    import tensorflow as tf

    return calling(tf.cast, stream(steps)["next_step_type"], tf.float32)


GAE = Case("gae", "Generalised advantages, 4096 rows x 1024 steps", "steps", size=1024)


@GAE.contender("Drivetrain, 10x the steps", scale=10, at_most=LINEAR)
@GAE.contender("Drivetrain")
def drivetrain_gae(steps: int) -> Run:
    from drivetrain.trajectories.returns import generalized_advantages
    from drivetrain.trajectories.trajectory import Trajectory

    data = stream(steps)
    values = data.pop("value"), data.pop("next_value")
    trajectory = Trajectory(observation=(), action=(), policy_info=(), **data)
    return calling(generalized_advantages, trajectory, *values, gamma=GAMMA, lam=LAMBDA)


@GAE.contender("TF-Agents", TF_AGENTS, at_least=1)
def tf_agents_gae(steps: int, time_major: bool = False) -> Run:
    import tensorflow as tf
    from tf_agents.utils.value_ops import generalized_advantage_estimation

    data = stream(steps)
    arrange = tf.transpose if time_major else tf.identity
    return calling(
        tf.function(generalized_advantage_estimation),
        values=arrange(data["value"]),
        final_value=data["next_value"][:, -1],
        discounts=arrange(GAMMA * data["discount"]),
        rewards=arrange(data["reward"]),
        td_lambda=LAMBDA,
        time_major=time_major,
    )


@GAE.contender("TF-Agents, time-major data", TF_AGENTS)
def tf_agents_time_major_gae(steps: int) -> Run:
    """Its default layout, which spares it the transposes that `[B, T]` data needs."""
    return tf_agents_gae(steps, time_major=True)


PADDING = Case("split_and_pad", "24 steps x 4096 rows x 48 floats, 2% done", "steps", size=ROWS)


def rollout(rows: int) -> tuple[Any, Any]:
    """Arrays of values `[24, rows, 48]` and of boolean dones `[24, rows, 1]`."""
    import numpy as np

    rng = np.random.default_rng(0)
    return rng.random((24, rows, 48), np.float32), rng.random((24, rows, 1)) < DONE_RATE


@PADDING.contender("Drivetrain, 10x the rows", scale=10, at_most=LINEAR)
@PADDING.contender("Drivetrain")
def drivetrain_padding(rows: int) -> Run:
    import tensorflow as tf

    from drivetrain.trajectories.padding import split_and_pad_trajectories

    values, dones = map(tf.constant, rollout(rows))

    def run() -> int:
        _, mask = split_and_pad_trajectories(values, dones, time_major=True)
        return int(mask.shape.num_elements())

    return run


@PADDING.contender("rsl_rl", RSL_RL, at_least=1.5)
def rsl_rl_padding(rows: int) -> Run:
    import torch
    from rsl_rl.utils import split_and_pad_trajectories

    values, dones = map(torch.tensor, rollout(rows))

    def run() -> int:
        _, mask = split_and_pad_trajectories(values, dones)
        return int(mask.numel())

    return run
