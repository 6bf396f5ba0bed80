"""Opens the folder of a training run."""

import contextlib
import copy
import functools
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import gin

from ..._runtime import checked_count
from ..._runtime.randomness import OwnGlobalGenerators, seed_global_generators
from ..._runtime.registration import BINDINGS, REGISTRY, entries, parameters_of
from ...agents._parts import replay_part
from ...agents.agent import Agent, ReplayAgent
from ...environments._recovery.job_rows import Statistics, stacks_of
from ...environments._recovery.statistics import NORMALIZERS, is_part_of_policy, moments_of
from ...environments.py_environment import PyEnvironment
from ...policies.py_policy import PyPolicy
from ...specs import Nest
from .._gin import untrusted
from .._gin.reader import GinReader
from .._identity.identity import Identity
from .._identity.stored_specs import StoredSpecs
from .._identity.wrapper_roles import require_trained_inside
from .._loop import assembly
from .._loop.config import TRAIN, checked_info_keys, default_env
from .._loop.environment_names import title_of
from .._loop.evaluator import Evaluator
from .._loop.job_batches import JobLoader, load_one, with_mask
from ..errors import JobError, blamed_on, one_line
from ..experience_source import HasSpecs
from ..imported import NotImportableError, UntrustedError
from . import checkpoints, kept_defaults, run_folder

_ENVIRONMENTS = "env", "eval_env"


class MissingCodeError(JobError):
    """A part of a run needs code that the caller has to pass, or to trust."""


class SavedRun:
    """Rebuilds a run's environment and its agent, within `with`. Entering applies its gin config.

    Args:
        checkpoint: "latest", "best" or a step count.
        trust_code: Whether to import and call whatever the run names. Its modules are then looked
            for in the folders that it recorded too.
        given: Arguments of `train` that take the place of the run's own.

    Attributes:
        env_steps: How far the checkpoint is.
        env_name: What the environment that it trained on is called.
        statistics: What its wrappers had learned by then.
        checks_task: Whether the run's own environment must behave as it did in training.
    """

    def __init__(
        self, root_dir: Path, checkpoint: str | int, *, trust_code: bool, **given: Any
    ) -> None:
        self._root_dir, self._choice, self._is_trusted = root_dir, checkpoint, trust_code
        self._given = {name: value for name, value in given.items() if value is not None}
        self._checkpoint: Nest = checkpoints.load(root_dir, checkpoint, replay=False)
        self.env_steps: int = self._checkpoint["env_steps"]
        self.env_name: str = self._checkpoint["env_name"]
        self.statistics = checkpoints.statistics_in(self._checkpoint)
        self.checks_task = not self._given.keys() & {"env", "env_wrappers"}
        self._checks_wrappers = not self.checks_task
        self._is_applied, self._env_setting = False, "env"

    def use_eval_env(self) -> None:
        """Makes the run's `eval_env` its environment, if it has one and no other was given."""
        if "env" not in self._given and self.setting("eval_env") is not None:
            self._env_setting, self.env_name = "eval_env", title_of(self.setting("eval_env"))

    def __enter__(self) -> Self:
        folders = [*self._checkpoint["module_folders"], str(self._root_dir.resolve())]
        self._added = [x for x in dict.fromkeys(folders) if self._is_trusted and x not in sys.path]
        sys.path += self._added
        try:
            if not self._is_applied:
                path = self._root_dir / run_folder.CONFIG
                self._apply(GinReader().read(path, str(path)))
                kept_defaults.bind(self._checkpoint["kept_defaults"])
                self._is_applied = True
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        sys.path[:] = [folder for folder in sys.path if folder not in self._added]

    def _apply(self, config: str) -> None:
        path = self._root_dir / run_folder.CONFIG
        if not self._is_trusted:
            untrusted.apply_untrusted(config, path)
            return
        try:
            GinReader().apply(config, lambda line: f"{path}, line {line}", (path,))
        except JobError as error:
            if "No configurable matching" in str(error):
                error.add_note("If a script of yours defines it, do that before load_run.")
            raise

    def setting(self, name: str) -> Any:
        """Builds only this argument of `train`, since the others may not be importable."""
        if name in self._given:
            return self._given[name]
        bound = gin.get_bindings(TRAIN, resolve_references=False)
        is_unnamed = name == "env" and bound.get("data") is None
        default = self.env_name if is_unnamed else parameters_of(TRAIN)[name].default
        with self._saying_what_to_pass(name):
            if (value := copy.deepcopy(bound.get(name, default))) is None and name == "agent":
                raise NotImportableError("the run did not record it.")
            if name == "env" and value is None:
                value = default_env(bound.get("data"), self.setting("eval_env"))
            if name == "env" and value is None:
                raise MissingCodeError(
                    f"{self._root_dir} was trained without an environment. Name one, as in "
                    "load_run(root_dir, env=...) or with --env."
                )
            if name in _ENVIRONMENTS and isinstance(value, str) and not self._is_trusted:
                untrusted.require_bundled_environment(value)
        return value

    @contextlib.contextmanager
    def _saying_what_to_pass(self, name: str) -> Iterator[None]:
        passed, flag = (
            ("env", "--env module:name") if name in _ENVIRONMENTS else (name, "--gin_param")
        )
        advice = f"as in load_run(root_dir, {passed}=...), or name it to the command with {flag}."
        try:
            yield
        except UntrustedError as error:
            raise MissingCodeError(
                f"{self._root_dir} needs code from outside Drivetrain for its {name}: "
                f"{one_line(error)} If you trust the run, pass trust_code=True or --trust_code. "
                f"Or pass your own, {advice}"
            ) from None
        except NotImportableError as error:
            raise MissingCodeError(
                f"{self._root_dir} was given its {name} from Python, and {one_line(error)} "
                f"Pass what train was given, {advice}"
            ) from None

    @contextlib.contextmanager
    def building_environment(self) -> Iterator[tuple[Any, Any]]:
        """Gives `env` and `env_wrappers`, once they are known to make the run's task."""
        env, wrappers = self.setting(self._env_setting), self.setting("env_wrappers")
        if self.checks_task:
            self._require_same_task(env, wrappers)
            self.checks_task = False
        learners = self._checkpoint["identity"].get("learners")
        if self._checks_wrappers and learners is not None:
            examined = JobLoader(env, wrappers, 0, None).examine()
            require_trained_inside(examined, learners, "This environment")
            if fault := examined.get("fault"):
                raise JobError(fault)
            self._checks_wrappers = False
        with self._saying_what_to_pass(self._env_setting):
            yield env, self._with_mask(wrappers)

    def _with_mask(self, wrappers: Any) -> Any:
        return with_mask(wrappers) if self.adds_mask else wrappers

    def _require_same_task(self, env: Any, wrappers: Any) -> None:
        fields, verb = self._checkpoint["identity"], "trained"
        if self._env_setting == "eval_env":
            fields, verb = fields["held_out"], "evaluated"
        before = Identity(**fields)
        if not (before.episode or before.code):
            return
        now = Identity.of(JobLoader(env, wrappers, 0, None).examine(), [env, wrappers])
        if difference := before.changed_episode(now):
            cause = f"it differs first in {difference}"
        elif difference is None and (names := before.changed_code(now)):
            cause = f"the source of {names[0]} differs"
        else:
            return
        raise JobError(
            f"{self.env_name} is not the environment that {self._root_dir} was {verb} on: "
            f"{cause}. It has been changed, or is another of the same name. To use it all the "
            "same, pass it as load_run(root_dir, env=...) or --env."
        )

    def evaluator(self, rows: int, seed: int) -> Evaluator:
        """An evaluator with the run's environment, wrappers and time limit."""
        with blamed_on(TRAIN):
            keys = checked_info_keys(self.setting("info_keys"))
            if (limit := self.setting("eval_max_episode_steps")) is not None:
                limit = checked_count("eval_max_episode_steps", limit)
        env, wrappers = self.setting(self._env_setting), self.setting("env_wrappers")
        seen = set(() if "env" in self._given else self._checkpoint["seen_keys"])
        return Evaluator(env, self._with_mask(wrappers), 0, rows, seed, limit, keys, seen)

    def environment(self, evaluator: Evaluator) -> PyEnvironment:
        """Such an evaluator's batch, with the statistics that the run's wrappers learned.

        The global generators are seeded too, since an environment may draw from them.
        """
        with self.building_environment():
            seed_global_generators(evaluator.seed)
            env = self.checked(evaluator.load(self.statistics))
        if self._checkpoint.get("statistics", ()) is None:
            for wrapper in filter(is_part_of_policy, (x for y in stacks_of(env) for x in y)):
                name = type(wrapper).__name__
                warnings.warn(f"The run did not keep anything that {name} learned.", stacklevel=1)
        return env

    def checked(self, env: PyEnvironment) -> PyEnvironment:
        """`env`, if it has the specs that the policy was trained for, or those are not known."""
        with contextlib.ExitStack() as stack:
            stack.callback(env.close)
            if specs := self._known_specs():
                specs.require_in(env, "This environment")
            stack.pop_all()
        return env

    def _known_specs(self) -> StoredSpecs | None:
        """An older run has them only in its own environment, which may not be at hand."""
        if self._checkpoint["specs"] is not None:
            return StoredSpecs.from_data(self._checkpoint["specs"])
        given, self._given = self._given, {}
        try:
            return self.specs if "env" in given else None
        except JobError:
            return None
        finally:
            self._given = given

    @functools.cached_property
    def specs(self) -> StoredSpecs:
        """Those that the agent was trained on. An older run needs its environment for them."""
        if self._checkpoint["specs"] is not None:
            return StoredSpecs.from_data(self._checkpoint["specs"])
        with (
            OwnGlobalGenerators(0),
            self.building_environment() as (name, wrappers),
            load_one(name, wrappers, 0, Statistics()) as env,
        ):
            return StoredSpecs.of(env)

    @property
    def adds_mask(self) -> bool:
        """Whether the job added an action mask to the observation."""
        return bool(self._checkpoint["adds_mask"])

    @property
    def learners(self) -> list[str]:
        """The wrappers on whose statistics the policy depends."""
        seen = self._checkpoint["identity"].get("learners")
        return self.statistics.wrappers if seen is None else seen

    def moments(self) -> list[Nest]:
        """Each row's `moments_of` the one learner. Raises unless an export can hold them."""
        identity, statistics = Identity(**self._checkpoint["identity"]), self.statistics
        if identity.learners is not None:
            self._require_foldable(identity)
            saved = (
                x for row in (statistics.batch, *statistics.rows) for x in (row or {}).values()
            )
            return [x["moments"] for x in saved if "moments" in x]
        with self.building_environment() as (name, wrappers):  # The run is of an older format.
            self._require_foldable(Identity.of(JobLoader(name, wrappers, 0, None).examine(), []))
            moments = []
            for row in range(len(statistics.rows) or 1):
                with load_one(name, wrappers, 0, statistics.for_row(row)) as env:
                    layers = (x for stack in stacks_of(env) for x in stack)
                    moments += [moments_of(x) for x in layers if type(x) in NORMALIZERS]
            return moments

    def _require_foldable(self, identity: Identity) -> None:
        if not identity.is_foldable:
            cause = "it holds only the statistics of a single NormalizeObservation of Gymnasium's"
            if identity.follower:
                cause = f"it would leave out {identity.follower}, which lies outside that wrapper"
            raise JobError(
                f"An export cannot hold what {' and '.join(self.learners)} learned: {cause}. Pass "
                "--statistics omit, and apply the wrappers yourself."
            )

    def agent(self, env: HasSpecs, seed: int = 0) -> Agent:
        """The agent of the checkpoint. A `KerasPolicy` explores according to `seed`."""
        if "agent" in self._given:
            _drop_missing_arguments(only_for_training=False)
        agent: Agent = self._new_agent(env, seed)

        from ...policies.keras_policy import KerasPolicy  # Not earlier: it loads TensorFlow.

        if replay_part.has_replay_key(self._checkpoint["agent"]) and not isinstance(
            agent, ReplayAgent
        ):
            self._checkpoint = checkpoints.load(self._root_dir, self._choice)
        policy = agent.collect_policy
        stream = policy.get_state() if isinstance(policy, KerasPolicy) else None
        with blamed_on("The saved agent does not fit these observations and actions"):
            replay_part.restore(agent, self._checkpoint["agent"])
        if stream is not None:
            policy.set_state(stream)
        return agent

    def _new_agent(self, env: HasSpecs, seed: int) -> Any:
        factory = self.setting("agent")
        if self._checkpoint["specs"] is not None:  # Equal specs may differ in their labels.
            env = self.specs
        with OwnGlobalGenerators(0), self._saying_what_to_pass("agent"):
            return assembly.build_agent(factory, env, seed)

    def policy(self, env: HasSpecs) -> PyPolicy:
        """The greedy policy. It does without a factory, a schedule or an optimiser if need be."""
        with contextlib.suppress(MissingCodeError):
            return self.agent(env).policy
        bindings = {key: dict(arguments) for key, arguments in BINDINGS.items()}
        try:
            if config := self._checkpoint["policy_config"]:
                self._apply(config)
            _drop_missing_arguments(only_for_training=True)
            agent = self._new_agent(env, 0)
        finally:
            BINDINGS.clear()
            BINDINGS.update(bindings)
        with blamed_on("The saved agent does not fit these observations and actions"):
            agent.init_from(self._checkpoint["agent"])
        policy: PyPolicy = agent.policy
        return policy


def _drop_missing_arguments(*, only_for_training: bool) -> None:
    """Unbinds what needs missing code. Gin builds an argument even where a caller passes another.

    Args:
        only_for_training: Whether to keep all but those that an agent's class lists as such.
    """
    for scope, selector, name, value in entries(BINDINGS):
        if selector not in REGISTRY or selector in (TRAIN, "drivetrain.imported", "gin.macro"):
            continue
        dispensable = getattr(REGISTRY[selector].wrapped, "training_arguments", ())
        if name in dispensable or not only_for_training:
            try:
                copy.deepcopy(value)
            except NotImportableError:
                del BINDINGS[scope, selector][name]
            except (TypeError, ValueError):  # It cannot be built alone, and may not be needed.
                pass
