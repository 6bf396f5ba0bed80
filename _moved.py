"""Keeps every released module and name importable. Stored gin files and checkpoints need it too."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# "old module": "new module", and "old module:old name": "new name" or "other module:new name".
MOVED = {
    "agents.actor_critic": "agents._parts.actor_critic",
    "agents.keras_agent": "agents._parts.keras_agent",
    "agents.normalization": "agents._parts.normalization",
    "agents.off_policy": "agents._parts.off_policy",
    "agents.variables": "agents._parts.variables",
    "drivers.budget": "drivers._budget",
    "drivers.policy_guard": "drivers._policy_guard",
    "drivers.ray_actor": "drivers._ray.actor",
    "drivers.ray_actor:Blueprint": "ActorSetup",
    "drivers.ray_actor:Edition": "PolicyVersion",
    "drivers.ray_batch": "drivers._ray.batch",
    "drivers.ray_connection": "drivers._ray.connection",
    "environments.action_repeat": "environments.wrappers.action_repeat",
    "environments.action_wrappers": "environments.wrappers.actions",
    "environments.adapt": "environments._adapt",
    "environments.adapt:try_seed": "environments._core.seeding:try_seed",
    "environments.base_wrapper": "environments.wrappers.base",
    "environments.classification_bandit": "environments.built_in.classification_bandit",
    "environments.connect_four": "environments.built_in.connect_four",
    "environments.cue_recall": "environments.built_in.cue_recall",
    "environments.dm_env_adapter": "environments._dm_env.adapter",
    "environments.dm_env_export": "environments._dm_env.export",
    "environments.early_endings": "environments.wrappers.early_endings",
    "environments.envpool_adapter": "environments._gymnasium.envpool",
    "environments.episode_replay": "environments._recovery.action_log",
    "environments.episode_replay:nest_equal": "specs.nest:equal",
    "environments.episode_wrapper": "environments.wrappers.episode",
    "environments.firefighting": "environments.built_in.firefighting",
    "environments.flat_spec": "environments.wrappers._flat_spec",
    "environments.foreign": "environments._core.pass_through",
    "environments.grid_map": "environments.built_in._grid_map",
    "environments.grid_world": "environments.built_in.grid_world",
    "environments.gymnasium_adapter": "environments._gymnasium.adapter",
    "environments.gymnasium_export": "environments._gymnasium.export",
    "environments.gymnasium_lockstep": "environments._gymnasium.batch_stepper",
    "environments.gymnasium_lockstep:Lockstep": "BatchStepper",
    "environments.gymnasium_player": "environments._gymnasium.stepper",
    "environments.gymnasium_player:GymnasiumPlayer": "GymnasiumStepper",
    "environments.gymnasium_rows": "environments._gymnasium.vector_rows",
    "environments.gymnasium_spaces": "environments._gymnasium.spaces",
    "environments.gymnasium_vector": "environments._gymnasium.vector",
    "environments.history_wrapper": "environments.wrappers.history",
    "environments.info_rows": "environments._core.infos",
    "environments.info_sums": "environments.wrappers._info_sums",
    "environments.info_to_observation": "environments.wrappers.info_to_observation",
    "environments.infos": "environments._core.infos",
    "environments.lost_rows": "environments._workers.lost_rows",
    "environments.lost_rows:cut_short": "environments._recovery.lost_episodes:truncated",
    "environments.lost_rows:seed_from": "environments._core.seeding:seed_from",
    "environments.observation_wrappers": "environments.wrappers.observations",
    "environments.old_gym": "environments._gymnasium.old_gym",
    "environments.parcel": "environments._workers.pickling",
    "environments.parcel:Parcel": "Pickled",
    "environments.pass_through": "environments._core.pass_through",
    "environments.resumable": "environments._recovery.resumable",
    "environments.resumable:Resumable": "ResumableEnvironment",
    "environments.row_wrapper": "environments.wrappers._row_wrapper",
    "environments.row_wrapper:some": "environments._core.rows:some",
    "environments.scripted_environment": "environments.built_in.scripted_environment",
    "environments.shared_batch": "environments._workers.shared_batch",
    "environments.successor": "environments._recovery.restartable_batch",
    "environments.successor:Successor": "RestartableBatch",
    "environments.time_limit": "environments.wrappers.time_limit",
    "environments.time_step_guard": "environments._core.time_step_guard",
    "environments.unsaved_state": "environments._recovery.unsaved_state",
    "environments.worker_inheritance": "environments._workers.process_setup",
    "environments.worker_inheritance:Inheritance": "ProcessSetup",
    "environments.worker_main": "environments._workers.main",
    "environments.worker_pool": "environments._workers.pool",
    "environments.worker_process": "environments._workers.process",
    "interop.tf_agents_agent": "interop._tf_agents.agent",
    "interop.tf_agents_builders": "interop._tf_agents.builders",
    "interop.tf_agents_loader": "interop._tf_agents.loader",
    "interop.tf_agents_policy": "interop._tf_agents.policy",
    "interop.tf_agents_records": "interop._tf_agents.records",
    "interop.tf_agents_views": "interop._tf_agents.views",
    "jobs.assembly": "jobs._loop.assembly",
    "jobs.assembly:with_an_end": "with_time_limit",
    "jobs.check_command": "jobs._commands.check_command",
    "jobs.checkpoints": "jobs._run_folder.checkpoints",
    "jobs.cli": "jobs._commands.cli",
    "jobs.collect_command": "jobs._commands.collect_command",
    "jobs.config_files": "jobs._gin.config_files",
    "jobs.configs_command": "jobs._commands.configs_command",
    "jobs.environment_names": "jobs._loop.environment_names",
    "jobs.episode_statistics": "jobs._loop.episode_statistics",
    "jobs.evaluate_command": "jobs._commands.evaluate_command",
    "jobs.event_file": "jobs._run_folder.event_file",
    "jobs.export_command": "jobs._commands.export_command",
    "jobs.gin_mistakes": "jobs._gin.mistakes",
    "jobs.gin_reader": "jobs._gin.reader",
    "jobs.inspect_command": "jobs._commands.inspect_command",
    "jobs.job_observers": "jobs._loop.job_observers",
    "jobs.learning_curve": "jobs._run_folder.learning_curve",
    "jobs.nest_file": "jobs._run_folder.nest_file",
    "jobs.progress": "jobs._loop.progress",
    "jobs.run_folder": "jobs._run_folder.run_folder",
    "jobs.run_settings": "jobs._gin.run_settings",
    "jobs.saved_run": "jobs._run_folder.saved_run",
    "jobs.stop_signals": "jobs._loop.stop_signals",
    "jobs.train_command": "jobs._commands.train_command",
    "jobs.trainer": "jobs._loop.trainer",
    "jobs.video": "jobs._commands.video",
    "observers.episode_totals": "trajectories._episodes.totals",
    "observers.plugins": "observers._plugins",
    "observers.unroll_recorder": "observers._unroll_recorder",
    "policies.actor": "policies._keras.actor",
    "policies.inference": "policies._keras.inference",
    "policies.programs": "policies._keras.programs",
    "policies.quiet": "_runtime.quiet",
    "policies.quiet:silenced_stderr": "without_native_notices",
    "policies.replica": "policies._keras.replica",
    "policies.stepper": "policies._keras.stepper",
    "recordings.description": "recordings._format.description",
    "recordings.features": "recordings._format.features",
    "recordings.layout": "recordings._format.layout",
    "recordings.shard_writer": "recordings._format.shard_writer",
    "recordings.tfrecord": "recordings._format.tfrecord",
    "recordings.windows": "recordings._windows",
    "replay_buffers.dataset": "replay_buffers._storage.dataset",
    "replay_buffers.intake": "replay_buffers._storage.intake",
    "replay_buffers.memory": "replay_buffers._storage.memory",
    "replay_buffers.ring": "replay_buffers._storage.ring",
    "replay_buffers.samplers": "replay_buffers._storage.samplers",
    "replay_buffers.sum_tree": "replay_buffers._storage.sum_tree",
    "specs.arguments": "_runtime.arguments",
    "specs.arguments:check_scalar_reward": "agents._parts.keras_agent:check_scalar_reward",
    "specs.arguments:checked_choice": "environments.built_in._base:checked_choice",
    "specs.arguments:positive_count": "checked_count",
    "specs.array_ops": "specs._array_ops",
    "specs.configurable": "_runtime.registration",
    "specs.cores": "_runtime.machine",
    "specs.heap": "_runtime.machine",
    "specs.optional": "_runtime.optional",
    "specs.randomness": "_runtime.randomness",
    "specs.randomness:BlockSampler": "policies._block_sampler:BlockSampler",
    "specs.tf_noise": "_runtime.tf_noise",
    "specs.tf_rows": "specs._tf_rows",
    "specs.tf_rows:select_rows": "specs._array_ops:select",
    "specs.tracked": "specs.nest",
    "trajectories.compiled": "trajectories._tensors.compiled",
    "trajectories.episode_cutter": "trajectories._episodes.cutter",
    "trajectories.episode_streams": "trajectories._episodes.streams",
    "trajectories.ragged": "trajectories._episodes.ragged",
    "trajectories.shapes": "trajectories._tensors.shapes",
    "trajectories.sparse_infos": "trajectories._episodes.sparse_infos",
}


def current_name(module: str) -> str:
    """The full name that a module of any release has today."""
    new = module.startswith("drivetrain.") and MOVED.get(module.removeprefix("drivetrain."))
    return f"drivetrain.{new}" if new else module


class Importer:
    """For `sys.meta_path`. An old path gives the new module itself, with its old names added."""

    def find_spec(self, name: str, *search: object) -> ModuleSpec | None:
        return None if current_name(name) == name else ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default will do, since `exec_module` replaces it."""

    def exec_module(self, blank: ModuleType) -> None:
        module = importlib.import_module(current_name(blank.__name__))
        prefix, earlier = (
            blank.__name__.removeprefix("drivetrain."),
            vars(module).get("__getattr__"),
        )

        def old_name(name: str) -> object:
            home, _, new = MOVED.get(f"{prefix}:{name}", "").rpartition(":")
            if new:
                return getattr(
                    importlib.import_module(f"drivetrain.{home}") if home else module, new
                )
            if earlier is None:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return earlier(name)

        vars(module)["__getattr__"] = old_name
        sys.modules[blank.__name__] = module
