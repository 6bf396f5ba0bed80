"""Our environments and policies as instances of TF-Agents' base classes."""

from typing import Any

import numpy as np

from ...environments.py_environment import PyEnvironment
from ...policies.py_policy import PyPolicy
from ...specs import Nest, _array_ops, nest
from .loader import tf_agents
from .records import from_tf_agents, to_tf_agents


def to_tf_agents_environment(env: PyEnvironment) -> Any:
    """`env` for the parts of TF-Agents that insist on their own classes, as `TFPyEnvironment`."""
    if not isinstance(env, PyEnvironment | tf_agents.environments.PyEnvironment):
        raise TypeError(
            f"Expected a PyEnvironment, got {type(env).__name__}. "
            "suite_gymnasium.wrap makes one of a Gymnasium environment."
        )
    return _Environment(env)


def to_tf_agents_policy(policy: PyPolicy) -> Any:
    """`policy` as one of TF-Agents' `PyPolicy`s, which starts each episode from its initial state.

    A policy with state needs this under TF-Agents' `PyDriver`. That driver never resets the rows of
    a batch, and resets a single environment's state to that of a batch of one.
    """
    if not isinstance(policy, PyPolicy):
        raise TypeError(f"Expected a PyPolicy of Drivetrain, got {type(policy).__name__}.")
    return _Policy(policy)


class _Environment(tf_agents.environments.wrappers.PyEnvironmentBaseWrapper):  # type: ignore[misc]
    def observation_spec(self) -> Nest:
        return to_tf_agents(self._env.observation_spec())

    def action_spec(self) -> Nest:
        return to_tf_agents(self._env.action_spec())

    def reward_spec(self) -> Nest:
        return to_tf_agents(self._env.reward_spec())

    def _reset(self) -> Any:
        return _with_arrays(self._env.reset())

    def _step(self, action: Nest) -> Any:
        return _with_arrays(self._env.step(action))

    def get_state(self) -> Nest:
        return self._env.snapshot()

    def set_state(self, state: Nest) -> None:
        self._env.restore(state)


class _Policy(tf_agents.policies.py_policy.PyPolicy):  # type: ignore[misc]
    def __init__(self, policy: PyPolicy) -> None:
        specs = policy.time_step_spec, *policy.policy_step_spec
        splitter = policy.observation_and_action_constraint_splitter
        super().__init__(*to_tf_agents(specs), splitter)
        self._policy = policy

    def _get_initial_state(self, batch_size: int | None) -> Nest:
        return self._policy.get_initial_state(batch_size)

    def _action(self, time_step: Any, policy_state: Nest, seed: int | None = None) -> Any:
        time_step, state = from_tf_agents((time_step, policy_state))
        starting = np.asarray(time_step.is_first())
        is_blank = not nest.flatten(state)
        if is_blank or starting.any():
            initial = self._policy.get_initial_state(len(starting) if starting.ndim else None)
            whole = is_blank or starting.all()
            state = initial if whole else _array_ops.select(starting, initial, state)
        return _with_arrays(self._policy.action(time_step, state, seed))


def _with_arrays(record: Nest) -> Any:
    """TF-Agents' record, with arrays of rank 0 where ours has NumPy scalars."""
    return to_tf_agents(nest.map_structure(np.asarray, record))
