"""Applies a run's config without importing or calling anything but Drivetrain's own parts.

Whatever else the config names is bound as a placeholder, which raises when it is needed.
"""

import contextlib
import importlib
import re
import sys
from pathlib import Path
from typing import Any

import gin
import gymnasium
from gin.config_parser import BindingStatement, ImportStatement

from ..._runtime.quiet import without_native_notices
from ..._runtime.registration import BINDINGS, REGISTRY
from ...environments.built_in import BUILT_IN
from ..errors import JobError, one_line
from ..imported import Untrusted, UntrustedError
from .reader import lines_of, statements_in

_FOLDERS = "agents drivers environments eval interop jobs metrics observers policies recordings"
_IMPORTABLE = re.compile(rf"drivetrain\.({'|'.join(_FOLDERS.split())}|replay_buffers|specs)\b.*")
# Nothing in these modules takes a module to import or a file to write, as loaders and recorders do.
_HARMLESS = (
    *("drivetrain.agents.", "drivetrain.interop._tf_agents.", "drivetrain.policies."),
    *("drivetrain.environments.built_in.", "drivetrain.environments.wrappers."),
    *("drivetrain.specs.", "gin.config"),
)
_SIMULATORS = "ale_py", "drivetrain", "gymnasium", "minatar", "minigrid"
_BUNDLED_NAME = re.compile(
    r"(bsuite:)?\w+/\d+|dm_control:\w+/\w+|(mpe2|pettingzoo)(\.\w+)*:(parallel_|raw_)?env"
)
_FAMILIES = "ALE/", "MinAtar/", "MiniGrid-", "BabyAI-"


class _Delegate(gin.config.ParserDelegate):  # type: ignore[misc]
    def configurable_reference(self, scoped_selector: str, evaluate: bool) -> Any:
        selector = scoped_selector.rpartition("/")[2]
        with contextlib.suppress(KeyError):  # The name is ambiguous.
            known = REGISTRY.get_match(selector)
            if known and (known.selector == "drivetrain.imported" or _is_harmless(known.wrapped)):
                return super().configurable_reference(scoped_selector, evaluate)
        return Untrusted(selector)


def apply_untrusted(text: str, path: Path) -> None:
    """Applies the `text` of the config at `path`. Only Drivetrain's modules are imported."""
    try:
        for statement in statements_in(text, lambda line: f"{path}, line {line}"):
            if isinstance(statement, ImportStatement) and _IMPORTABLE.fullmatch(statement.module):
                with without_native_notices():
                    importlib.import_module(statement.module)
        for statement in gin.config_parser.ConfigParser("".join(lines_of(text)), _Delegate()):
            if isinstance(statement, BindingStatement):
                _bind(*statement[:4])
    except (ImportError, KeyError, ValueError) as error:
        raise JobError(f"{path}: {one_line(error)}") from error


def _bind(scope: str, selector: str, name: str, value: Any) -> None:
    if not name:
        gin.bind_parameter((f"{scope}/{selector}".lstrip("/"), "gin.macro", "value"), value)
    elif (known := REGISTRY.get_match(selector)) is None:
        BINDINGS.setdefault((scope, selector), {})[name] = value  # The caller may pass its class.
    else:
        is_import = (known.selector, name) == ("drivetrain.imported", "_name_")
        if is_import and not _names_a_harmless_part(value):
            value = Untrusted(value)
        gin.bind_parameter((scope, known.selector, name), value)


def _is_harmless(target: Any) -> bool:
    return str(getattr(target, "__module__", "")).startswith(_HARMLESS)


def _names_a_harmless_part(name: object) -> bool:
    """Whether `name` is `module:Name` of a harmless configurable, or only a `<description>`."""
    module, _, attribute = str(name).partition(":")
    if not isinstance(name, str) or not module.startswith(_HARMLESS[:-1]):
        return isinstance(name, str) and name.startswith("<")
    with contextlib.suppress(ImportError), without_native_notices():
        importlib.import_module(module)
    target = getattr(sys.modules.get(module), attribute, None)
    return any(x.wrapper is target and _is_harmless(x.wrapped) for _, x in REGISTRY.items())


def require_bundled_environment(name: str) -> None:
    """Raises `UntrustedError` unless Drivetrain or a simulator in its extras defines `name`."""
    module, _, task = name.rpartition(":")
    if name in BUILT_IN or _BUNDLED_NAME.fullmatch(name):
        return
    if module in ("", *_SIMULATORS) and "-" in task:  # No function's name has a hyphen.
        if (spec := gymnasium.registry.get(task)) is None:
            if task.startswith(_FAMILIES):
                return
        else:
            maker = spec.entry_point
            home = maker if isinstance(maker, str) else getattr(maker, "__module__", "")
            if re.split("[.:]", home)[0] in _SIMULATORS:
                return
    raise UntrustedError(name)
