"""One dm_env environment as a `PyEnvironment`."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...specs import ArraySpec, Nest, SpecError, as_array_specs, conformer, conforming, nest
from ...trajectories import StepType, TimeStep
from .._core.fixed_specs import FixedSpecs
from .._core.pass_through import ForwardsAttributes
from .._recovery.action_log import ActionLog, play_again

MAX_EMPTY_EPISODES = 100


class DmEnvironment(FixedSpecs, ForwardsAttributes):
    """Casts rewards and discounts to float32, resets after LAST, and skips empty episodes.

    dm_env has neither seeds nor snapshots. For bsuite and dm_control, whose generators we know,
    `seed` reseeds those, and the state is theirs at the episode's start with the actions since.
    Unknown attributes are looked up on the environment.
    """

    _saves_core = True  # Where `get_state` works, a job need not look at the attributes within.

    def __init__(self, env: Any, seed: int | None = None) -> None:
        super().__init__(handle_auto_reset=True)
        self._env = env
        self._observation_spec = _our_specs(env.observation_spec())
        self._action_spec = _our_specs(env.action_spec())
        if hasattr(env, "reward_spec"):
            self._reward_spec = nest.map_structure(
                lambda s: ArraySpec(s.shape, np.float32, s.name), _our_specs(env.reward_spec())
            )
        self._action = conformer(self._action_spec, "action")
        self._generators = _known_generators(env)
        self._next_seed: int | None = None
        self._episode_generators = self._generator_states()
        self._log = ActionLog()
        if seed is not None:
            self.seed(seed)

    @conforming
    def _reset(self) -> TimeStep:
        if self._next_seed is not None:
            high, low = divmod(self._next_seed, 2**32)
            for generator in self._generators or ():
                generator.seed([low, high] if high else low)
            self._next_seed = None
        self._episode_generators = self._generator_states()
        self._log.clear()
        for _ in range(MAX_EMPTY_EPISODES):
            time_step = self._env.reset()
            if getattr(time_step, "step_type", None) != StepType.LAST:
                return self._time_step_guard.first(time_step)
        raise RuntimeError(
            f"{type(self._env).__name__}.reset() gave LAST {MAX_EMPTY_EPISODES} times in a row: "
            "its episodes end before any action."
        )

    @conforming
    def _step(self, action: Nest) -> TimeStep:
        action = self._action(action)
        if self._generators is not None:
            self._log.add(self._action(action))
        time_step = self._time_step_guard.after(self.current_time_step(), self._env.step(action))
        if not 0 <= time_step.discount <= 1:
            raise SpecError("discount", "a value from 0 to 1", str(time_step.discount))
        return time_step

    def seed(self, seed: int) -> None:
        """Seeds the next reset. Any other environment needs a `seed` method of its own."""
        if operator.index(seed) < 0:
            raise ValueError(f"A seed must not be negative, got {seed}.")
        if self._generators is not None:
            self._next_seed = int(seed)
        elif hasattr(self._env, "seed"):
            self._env.seed(seed)
        else:
            raise NotImplementedError(
                f"{type(self._env).__name__} has no seed(): seed it when you build it."
            )

    def render(self, mode: str = "rgb_array") -> Any:
        if mode == "rgb_array" and hasattr(self._env, "physics"):
            return self._env.physics.render(camera_id=0)
        return self._env.render(mode) if hasattr(self._env, "render") else super().render(mode)

    def _generator_states(self) -> list[Nest]:
        return [tuple(map(np.array, g.get_state(legacy=True)))[1:] for g in self._generators or ()]

    def get_state(self) -> Nest:
        if self._generators is None:
            raise NotImplementedError(f"The state of {type(self._env).__name__} cannot be saved.")
        return self._log.saved(self._current_time_step) | {
            "next_seed": np.int64(-1 if self._next_seed is None else self._next_seed),
            "generators": self._episode_generators,
        }

    def set_state(self, state: Nest) -> None:
        if self._generators is None:
            raise NotImplementedError(f"The state of {type(self._env).__name__} cannot be set.")
        for generator, saved in zip(self._generators, state["generators"], strict=True):
            key, position, has_gauss, gauss = saved
            generator.set_state(("MT19937", key, int(position), int(has_gauss), float(gauss)))
        self._episode_generators = self._generator_states()
        self._log.clear()
        self._next_seed = self._current_time_step = None
        play_again(state, self.reset, self.step)
        self._next_seed = None if state["next_seed"] < 0 else int(state["next_seed"])

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()


def _our_specs(specs: Nest) -> Nest:
    """Our specs, in plain dicts: libraries disagree on the order of an `OrderedDict`'s leaves."""
    return as_array_specs(
        nest.rebuild(
            specs, lambda old, new: nest.like({} if isinstance(old, Mapping) else old, new)
        )
    )


def _known_generators(env: Any) -> list[np.random.RandomState] | None:
    """Every source of an episode's randomness, or `None` if we cannot know them."""
    if hasattr(env, "bsuite_info"):  # Each layer, reward noise included, keeps its own.
        layers = [env]
        while "_env" in vars(layers[-1]):
            layers.append(layers[-1]._env)
        return [layer._rng for layer in layers if "_rng" in vars(layer)]
    # dm_control keeps it on the task in its suite, and on the environment in its composer.
    generator = getattr(getattr(env, "task", None), "random", getattr(env, "random_state", None))
    is_dm_control = hasattr(env, "physics") and isinstance(generator, np.random.RandomState)
    return [generator] if is_dm_control and generator is not None else None
