"""Brings what older releases stored up to date as it is loaded. No file is changed.

Checkpoint format 1 holds no attributes of environments, and names modules that have since moved.
Format 2 holds no identity and no specs, and keeps whole rows for the sake of their statistics.
Both keep a bundled agent's variables in one list, which the agent migrates when it is given it.
"""

import ast
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...environments._recovery.attributes import NOTHING
from ...environments._recovery.job_rows import saved_parts
from ...specs import Nest
from .._loop.config import TRAIN

# The modules that a stored config may import, or whose named tuples a checkpoint may hold.
_MOVED = {
    "drivers.ray_batch": "drivers._ray.batch",
    "environments.action_repeat": "environments.wrappers.action_repeat",
    "environments.action_wrappers": "environments.wrappers.actions",
    "environments.base_wrapper": "environments.wrappers.base",
    "environments.classification_bandit": "environments.built_in.classification_bandit",
    "environments.connect_four": "environments.built_in.connect_four",
    "environments.cue_recall": "environments.built_in.cue_recall",
    "environments.early_endings": "environments.wrappers.early_endings",
    "environments.episode_wrapper": "environments.wrappers.episode",
    "environments.firefighting": "environments.built_in.firefighting",
    "environments.grid_world": "environments.built_in.grid_world",
    "environments.history_wrapper": "environments.wrappers.history",
    "environments.info_to_observation": "environments.wrappers.observations",
    "environments.observation_wrappers": "environments.wrappers.observations",
    "environments.scripted_environment": "environments.built_in.scripted_environment",
    "environments.time_limit": "environments.wrappers.time_limit",
    "interop.tf_agents_agent": "interop._tf_agents.agent",
    "interop.tf_agents_builders": "interop._tf_agents.builders",
    "jobs.job_observers": "jobs._loop.job_observers",
    "recordings.layout": "recordings._format.layout",
    "recordings.windows": "recordings._windows",
    "trajectories.episode_streams": "trajectories.episode_cutter",
}
_MODULE = re.compile(rf"\bdrivetrain\.({'|'.join(map(re.escape, _MOVED))})\b")
# Format 2 described a lambda by the values that it read, which may be secret.
_FINGERPRINT = re.compile(r"(?m)^\S+/drivetrain\.imported\._uses_ = (?!'checksum ).*$")
# Format 2 wrote a `MaskFromKey` from Python as an object that cannot be imported.
_MASK_SPLITTER = re.compile(
    r"(?m)^(\S+)/drivetrain\.imported\._name_ = "
    r"'<drivetrain\.policies\.action_masks:MaskFromKey>'\n"
    r"\1/drivetrain\.imported\._uses_ = \"_key=('.*')\"$"
)
_UNNORMALIZED = {"normalize_observations": "False", "normalize_rewards": "False"}
_OFF_POLICY = _UNNORMALIZED | {"hidden_sizes": "(256, 256)"}
# The defaults of formats 1 and 2 that have changed since, or that had no setting then.
_OLD_DEFAULTS = {
    "PPOAgent": _UNNORMALIZED | {"use_action_mask": "False"},
    "DQNAgent": {
        **_OFF_POLICY,
        "use_action_mask": "False",
        "learning_rate": "0.001",
        "batch_size": "64",
        "gradient_steps": "128",
        "huber_delta": "1.0",
    },
    "SACAgent": {
        **_OFF_POLICY,
        "learning_rate": "0.0003",
        "initial_temperature": "1.0",
        "batch_size": "256",
        "gradient_steps": "64",
    },
}
_OWNERS = {
    "callbacks": r"callbacks_\w+/.*|(.*/)?drivetrain\.Stop(AtReturn|WithoutImprovement)\..*",
    "observers": r"(transition_|info_)?observers_\w+/.*",
}


def with_current_names(text: str) -> str:
    """A module's name, or a stored gin file with the same lines."""
    if _had_raw_frames(re.findall(r"(?m)^(\S+) = ", text)):
        text = text.replace(f"\n{TRAIN}.env = 'ALE/", f"\n{TRAIN}.env = 'ale_py:ALE/")
    text = _with_mask_splitters(text)
    return _MODULE.sub(lambda old: f"drivetrain.{_MOVED[old[1]]}", _FINGERPRINT.sub("", text))


def _with_mask_splitters(text: str) -> str:
    """Gin bindings in which each `MaskFromKey` is a call with its key."""
    for scope, _ in _MASK_SPLITTER.findall(text):
        text = text.replace(f"@{scope}/drivetrain.imported()", f"@{scope}/drivetrain.MaskFromKey()")
    return _MASK_SPLITTER.sub(r"\1/drivetrain.MaskFromKey.key = \2", text)


def _had_raw_frames(settings: Iterable[str]) -> bool:
    """Whether a stored run used `load`, which in format 2 could give `ALE/` ids raw frames."""
    loaders = {name.rpartition("/")[2] for name in settings if "drivetrain.load" in name}
    stored = {f"drivetrain.load.{x}" for x in ("gym_kwargs", "max_episode_steps", "render_mode")}
    return stored <= loaders and not any(".load_atari." in name for name in loaders)


def migrated(saved: dict[str, Any], version: int) -> dict[str, Any]:
    """A checkpoint or a best agent of that format version, in the present one."""
    if version == 1:
        _update_format_1(saved)
    if version <= 2:
        saved = _from_format_2(saved, version)
    return saved


def _update_format_1(saved: dict[str, Any]) -> None:
    for is_row, state in saved_parts(saved.get("collector")):
        state["attributes"] = None
        if is_row:
            state["is_lost"] = False
        if is_row and "played" in state:
            start = {"seed": state["seed"], "episode": state["episode"] - 1}
            state["anchor"] = start | {"attributes": None}


def _from_format_2(saved: dict[str, Any], version: int) -> dict[str, Any]:
    ids = itertools.count()
    for _, state in saved_parts(saved.get("collector")):
        state["has_stepped"] = saved["env_steps"] > 0
        for position in filter(None, (state, state.get("anchor"))):
            position["attributes"], position["statistics"] = _split(position["attributes"], ids)
    if "statistics" in saved:
        saved["episodes"] = saved.pop("statistics")
    if version == 1:
        saved["statistics"] = None
    if "trained" in saved:
        batch, rows = saved.pop("trained")
        saved["statistics"] = _split(batch, ids)[1], tuple(_split(x, ids)[1] for x in rows)
    onednn = {"TF_ENABLE_ONEDNN_OPTS": saved["onednn"]} if "onednn" in saved else {}
    defaults: dict[str, Nest] = {
        "callbacks": {},
        "stopped_by": None,
        "seen_keys": [],
        "stopwatch": {},
        "tf_generators": {},
    }
    defaults["env_name"] = _literal(saved["settings"]["used"].get(f"{TRAIN}.env"))
    saved, settings = defaults | saved, _settings(saved["settings"])
    if str(saved["env_name"]).startswith("ALE/") and _had_raw_frames(settings["used"]):
        saved["env_name"] = f"ale_py:{saved['env_name']}"
        for texts in settings["used"], settings["passed"] or {}:
            texts |= dict.fromkeys(texts.keys() & {f"{TRAIN}.env"}, repr(saved["env_name"]))
    return saved | {
        "settings": settings,
        "identity": {"versions": onednn},
        "kept_defaults": _kept_defaults(settings["used"]),
        "adds_mask": False,
        "specs": None,
        "policy_config": None,
        "processes": None,
        "draws_in_graph": False,
        "is_migrated": True,
        "inexact_because": [f"It was continued from checkpoint format {version}."],
    }


def _kept_defaults(used: Mapping[str, str]) -> dict[str, str]:
    """A value for each changed default: the run's own, as a bundled config may have dropped it."""
    called = {name.rpartition("/")[2].rpartition(".")[0] for name in used}
    kept = {
        f"drivetrain.{agent}.{argument}": text
        for agent, defaults in _OLD_DEFAULTS.items()
        for argument, text in defaults.items()
        if f"drivetrain.{agent}" in called
    }
    kept |= {x: used[x] for x in kept if re.fullmatch(r"True|False|\d[\d.e-]*", used.get(x, ""))}
    if kept or "drivetrain.Cnn" in called:
        kept["drivetrain.network_rules.version"] = "1"
    return kept


def _split(old: Nest, ids: "itertools.count[int]") -> tuple[Nest, Nest]:
    """The attributes of an environment, and the statistics that were kept among them."""
    if old is None:
        return NOTHING, {}
    table = [(*entry, next(ids)) for entry in old["table"]]
    places = [
        x if y == "[]" else f"{x}.{y}" for x, fields in old["unsaved"].items() for y in fields
    ]
    kept = {"changes": old["changes"], "table": table, "unsaved": dict.fromkeys(places)}
    statistics = {}
    for name in old["statistics"]:
        own = re.compile(rf"{re.escape(name)}($|\.)(?!.*__class__)")
        changes = {path: fields for path, fields in old["changes"].items() if own.match(path)}
        statistics[name] = {"changes": changes, "declared": {}, "table": table, "unsaved": {}}
    return NOTHING | kept | {"shared": None, "process": 1}, statistics


def _settings(old: Nest) -> Nest:
    passed = "\n".join(f"{name} = {x}" for name, x in sorted(old.get("passed", {}).items()))
    if _MASK_SPLITTER.search(passed):
        old["passed"] = dict(re.findall(r"(?m)^(\S+) = (.*)$", _with_mask_splitters(passed)))
    new: Nest = {kind: {x: y for x, y in old[kind].items() if "._uses_" not in x} for kind in old}
    for texts in new.values():
        if isinstance(path := _literal(texts.get(name := f"{TRAIN}.init_from")), str):
            texts[name] = repr(os.path.normpath(path))
    if new["used"].get(cap := f"{TRAIN}.eval_max_episode_steps") == "10000":  # It was the default.
        del new["used"][cap]
    new["used"][f"{TRAIN}.eval_env"] = new["used"][f"{TRAIN}.data"] = "None"
    names = [name for texts in new.values() for name in texts]
    new["owners"] = {x: y for y, rule in _OWNERS.items() for x in names if re.fullmatch(rule, x)}
    if "passed" not in old:  # Format 1 left out what `train` was given from Python.
        new["passed"] = {} if old["used"].get(f"{TRAIN}.agent", "").startswith("@") else None
    return new


def _literal(text: str | None) -> object:
    return ast.literal_eval(text) if text and text[0] in "'\"" else None
