"""The program of a Ray actor: it holds some rows of a batch and unrolls a policy in them."""

import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import gin

from ..._runtime import exactness, machine, randomness, spawn_seeds
from ...environments._adapt import adapt
from ...environments._recovery.restartable_batch import RestartableBatch
from ...environments._workers.pickling import Pickled
from ...environments._workers.process_setup import ProcessSetup
from ...environments.batched_py_environment import BatchedPyEnvironment
from ...policies._keras.replica import Replica
from ...specs import Array, Nest, as_array_specs, nest
from ...trajectories import TimeStep, Unroll
from ..py_driver import PyDriver
from .local import set_variables

_ON_A_GPU = "The run may not go on bit for bit: a Ray actor computed on a GPU."


class ActorSetup(NamedTuple):
    """What an actor needs to build environments as the learner's process would."""

    load: Pickled
    process: ProcessSetup
    module_folders: list[str]
    variables: dict[str, str | None]
    info_keys: Mapping[str, str]


class PolicyVersion(NamedTuple):
    """A `Replica`, or what builds a policy. An actor unpacks it only if the key is new to it."""

    key: str
    policy: Pickled


class RayActor:
    """Its public methods are the requests. Ray may hand them arrays that are read-only."""

    def __init__(self) -> None:
        self._key = ""
        self._driver: PyDriver | None = None
        self._saved_policy: Nest = None  # A state that waits for its policy to be built.

    def build(self, setup: ActorSetup, rows: int, seed: int, lost_at: TimeStep | None) -> None:
        """Builds the rows, which go on from `lost_at` if that is given."""
        set_variables(setup.variables)
        sys.path.extend(x for x in setup.module_folders if x not in sys.path)
        setup.process.adopt()
        randomness.seed_global_generators(seed)
        with gin.config_scope(setup.process.gin_scope):
            env = adapt(setup.load(rows, seed))
        env = env if env.batched else BatchedPyEnvironment([env])
        if env.batch_size != rows:
            raise ValueError(
                f"An actor asked for {rows} rows and got {env.batch_size}. For a batch of fixed "
                f"size, ask for {env.batch_size} times the number of actors in all."
            )
        self._env, self._seed = RestartableBatch(env, seed), seed
        self.watch_infos(setup.info_keys)
        if lost_at is not None:
            self._env.take_over(nest.copy(lost_at))

    def specs(self) -> Nest:
        return as_array_specs((self._env.time_step_spec(), self._env.action_spec()))

    def watch_infos(self, keys: Mapping[str, str]) -> None:
        self._env.watch_infos(keys)

    def episode_figures(self) -> list[Nest]:
        return self._env.episode_figures()

    def reset(self) -> TimeStep:
        return self._env.reset()

    def unroll(
        self,
        version: PolicyVersion,
        weights: Sequence[Array],
        noise: Array | None,
        time_step: TimeStep,
        policy_state: Nest,
        length: int,
    ) -> tuple[Unroll, TimeStep, Nest]:
        """As `PyDriver.unroll`. See `Replica.supply` for `weights` and `noise`."""
        if self._driver is None or version.key != self._key:
            self._driver, self._key = self._new_driver(version.policy), version.key
        if isinstance(self._driver.policy, Replica):
            self._driver.policy.supply(weights, noise)
        return self._driver.unroll(time_step, policy_state, length)

    def _new_driver(self, pickled: Pickled) -> PyDriver:
        policy = pickled.open()
        if not isinstance(policy, Replica):
            seed = spawn_seeds(self._seed, 1)[0]
            policy = policy(self._env.time_step_spec(), self._env.action_spec(), seed=seed)
        if self._saved_policy is not None:
            policy.set_state(self._saved_policy)
            self._saved_policy = None
        return PyDriver(
            self._env,
            policy,
            observers=[],
            transition_observers=None,
            info_observers=None,
            max_steps=None,
            max_episodes=None,
            end_episode_on_boundary=True,
        )

    def get_state(self) -> Nest:
        policy = self._driver.policy.get_state() if self._driver else self._saved_policy
        state = {"env": self._env.get_state(), "policy": policy, "seed": self._seed}
        return state | {
            "global_generators": randomness.get_global_state(),
            "gpu": machine.uses_gpu(),
        }

    def set_state(self, state: Nest) -> exactness.Warned:
        """Continues from `get_state`, and returns any warnings for the learner to show."""
        with exactness.gathered() as warned:
            self._env.set_state(nest.copy(state["env"]))
        if state.get("gpu"):
            warned.append((exactness.InexactWarning, _ON_A_GPU))
        if "global_generators" in state:
            randomness.set_global_state(state["global_generators"])
        self._driver, self._saved_policy, self._seed = None, state["policy"], int(state["seed"])
        return warned

    def close(self) -> None:
        self._env.close()
