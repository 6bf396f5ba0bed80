"""The settings of a run: as a gin file, and as compared with those of a later command."""

import ast
import contextlib
import itertools
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gin

from ..._runtime.registration import BINDINGS, CALLS, REGISTRY, Entry, entries, parameters_of
from ...specs import Nest
from .._loop.config import ROLES, TRAIN, JobConfig, Role
from ..errors import JobError

_ONLY_FOR_ONE_CALL = "root_dir", "allow_inexact_resume", "loggers"


class Difference(NamedTuple):
    """The old and the new text of a setting, and the setting's role."""

    old: str
    new: str
    role: Role


def as_gin_file(passed: Sequence[Entry] = ()) -> str:
    """The settings in force, as a gin file that a new process can apply and a user can override."""
    # Gin puts a default under the scope that used it, where it would beat a later, plain binding.
    values = {(x.selector, "", x.name): x.value for x in entries(CALLS) if is_default(x)}
    in_force = [x for x in entries(BINDINGS) if x.selector not in _other_agents(passed)]
    values |= {(x.selector, x.scope, x.name): x.value for x in (*in_force, *passed)}
    values = {x: y for x, y in values.items() if x[0] != TRAIN or x[2] not in _ONLY_FOR_ONE_CALL}
    of_loggers = _settings_of_loggers()
    values = {x: y for x, y in values.items() if Entry(x[1], x[0], x[2], y).key not in of_loggers}
    imported = re.findall(r"(?m)^(?:from (\S+) )?import (\S+)", gin.config_str())
    dynamic = "from __gin__ import dynamic_registration\n" * ("__gin__" in dict(imported))
    # TF-Agents has to be imported before whatever loads TensorFlow.
    modules = [f"{parent}.{name}".lstrip(".") for parent, name in imported if parent != "__gin__"]
    modules.sort(key=lambda name: name != "drivetrain.interop.tf_agents")
    # Modules that `--env` or `--observer` loaded come last, as the order may matter.
    referred = gin.config.iterate_references([x.value for x in passed])
    targets = [REGISTRY[key[0]] for key in values] + [x.configurable for x in referred]
    used = {target.wrapped.__module__ for target in targets if not target.import_source}
    modules += sorted(used & sys.modules.keys() - {"__main__", "builtins"})
    text = dynamic + "".join(f"import {x}\n" for x in dict.fromkeys(modules) if x != "gin.config")
    for (selector, scope), keys in itertools.groupby(sorted(values), lambda key: key[:2]):
        text += "\n"
        for key in keys:
            target = f"{scope}/{_name(selector, bool(dynamic))}.{key[2]}".lstrip("/")
            with contextlib.suppress(ValueError):  # A gin file cannot hold this object.
                value = _literal(values[key], bool(dynamic))
                text += f"{scope if selector == 'gin.macro' else target} = {value}\n"
    return text


def _settings_of_loggers() -> set[str]:
    """A run stores none of these, as the address of a tracker may hold a password."""
    known = [*entries(CALLS), *entries(BINDINGS)]
    found = {name for name, owner in _owners(known).items() if owner == "loggers"}
    found |= {x.key for x in known if (x.selector, x.name) == (TRAIN, "loggers")}
    return found | {x.key for x in known if re.fullmatch(r"drivetrain\.\w+Logger", x.selector)}


def _other_agents(passed: Sequence[Entry]) -> set[str]:
    """The bound agents, and TF-Agents' networks, that the job has neither built nor referred to.

    Other bindings may be of what is called later or in a worker, so they count as in force.
    """
    references = gin.config.iterate_references([BINDINGS, [x.value for x in passed]])
    reached = {selector for _, selector in CALLS} | {x.config_key[1] for x in references}
    return {
        selector
        for _, selector in BINDINGS
        if selector not in reached
        and re.fullmatch(r"(drivetrain|tf_agents\..*)\.\w+(Agent|Network)", selector)
    }


def _name(selector: str, dynamic: bool) -> str:
    """The full name, which no import or later release can make ambiguous."""
    if not dynamic or selector.startswith(("drivetrain.", "gin.")):
        return selector.removeprefix("__main__.")
    if source := REGISTRY[selector].import_source:
        return f"{source[0].module}.{source[1]}"
    target = REGISTRY[selector].wrapped
    return f"{target.__module__}.{target.__qualname__}"


def _literal(value: Any, dynamic: bool) -> str:
    match value:
        case gin.config.ConfigurableReference() if repr(value).startswith("@"):
            path = "/".join([*value.scopes, _name(value.config_key[1], dynamic)])
            return f"@{path}{'()' * value.evaluate}"
        case gin.config.ConfigurableReference():  # A macro or a constant.
            return repr(value)
        case dict():
            pairs = [": ".join(_literal(x, dynamic) for x in item) for item in value.items()]
            return f"{{{', '.join(pairs)}}}"
        case list() | tuple():
            items = ", ".join(_literal(item, dynamic) for item in value)
            return (
                f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            )
    text = repr(value).replace("inf", "1e999") if type(value) is float else repr(value)
    if type(value) not in (bool, int, float, complex, str, bytes, type(None)) or text == "nan":
        raise ValueError(f"{text} is not a literal.")
    return text


def is_default(entry: Entry) -> bool:
    """Whether the binding's value is the parameter's default."""
    parameter = parameters_of(entry.selector).get(entry.name)
    return parameter is not None and _text(entry.value) == _text(parameter.default)


def current(config: JobConfig, passed: Sequence[Entry], further: Sequence[Entry]) -> Nest:
    """The text of each setting by its name, in the dicts "used", "waiting" and "passed".

    "waiting" holds the bindings of configurables that have not been called yet. A fourth dict,
    "owners", gives the argument of `train` that each setting belongs to, if any.

    Args:
        passed: The bindings that stand for what was given from Python.
        further: The further bindings of `python_settings.of_job`, which count as used.
    """
    called = {selector for _, selector in CALLS} | (others := _other_agents(passed))
    # A binding of something not called yet, an observer for instance, has to be compared as it is.
    waiting = [x for x in entries(BINDINGS) if x.selector not in called and not is_default(x)]
    # A call in an earlier job of this process may have had other bindings.
    used = _texts(entries(CALLS))
    used |= {key: text for key, text in _texts(entries(BINDINGS)).items() if key in used}
    used |= _texts(
        [x for x in entries(BINDINGS) if x.selector in others]
    )  # Older runs compare them.
    used |= _texts([x for x in further if x.selector != TRAIN])
    plain = {name: x for name, x in vars(config).items() if type(x) in (int, str, type(None))}
    used |= {f"{TRAIN}.{name}": repr(value) for name, value in plain.items()}
    # Checksums count as used, so that one that only one of two runs has is no difference.
    used |= _texts([x for x in passed if x.name == "_uses_"])
    texts = {
        "waiting": _texts(waiting),
        "passed": _texts([x for x in passed if x.name != "_uses_"]),
    }
    owners = _owners([*entries(CALLS), *entries(BINDINGS), *passed])
    parts, of_loggers = {"used": used, **texts, "owners": owners}, _settings_of_loggers()
    return _without_aliases(
        {kind: {x: y for x, y in parts[kind].items() if x not in of_loggers} for kind in parts}
    )


def _owners(bindings: Sequence[Entry]) -> dict[str, str]:
    """Maps each setting to the argument of `train` whose references lead to it."""
    owners: dict[str, str] = {}
    for argument in sorted(ROLES, key=ROLES.__getitem__):
        waiting = [x for x in bindings if (x.selector, x.name) == (TRAIN, argument)]
        for entry in waiting:
            for reference in gin.config.iterate_references(entry.value):
                scope, selector = reference.config_key
                found = [x for x in bindings if x.selector == selector and x.scope in ("", scope)]
                waiting += [x for x in found if x.key not in owners]
                owners = dict.fromkeys((x.key for x in found), argument) | owners
    return owners


def _texts(bindings: Sequence[Entry]) -> dict[str, str]:
    return {entry.key: _text(entry.value) for entry in bindings}


def _without_aliases(settings: Nest) -> Nest:
    """Replaces the `import ... as` aliases of dynamic registration, which stored files drop."""
    names = [name for name, target in REGISTRY.items() if target.import_source]

    def full(text: str) -> str:
        for name in names:
            text = re.sub(rf"(?<![\w.]){re.escape(name)}\b", _name(name, True), text)
        return text

    return {
        kind: part and {full(name): full(text) for name, text in part.items()}
        for kind, part in settings.items()
    }


def _text(value: Any) -> str:
    """A value's text, the same for a list and a tuple, and for any name of one configurable."""
    if isinstance(value, gin.config.ConfigurableReference) and "gin." not in value.config_key[1]:
        scope, selector = value.config_key
        return f"@{scope}{'/' if scope else ''}{selector}{'()' if value.evaluate else ''}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    return re.sub(r" at 0x\w+", "", repr(value))


def flat(settings: Nest) -> dict[str, str]:
    """The text of each setting in a result of `current`, by its name."""
    return {**settings["used"], **settings["waiting"], **(settings["passed"] or {})}


def for_loggers(settings: Nest) -> dict[str, Any]:
    """The same as values where they are literals, by names such as "PPOAgent.gamma"."""
    shown = {}
    for name, text in sorted(flat(settings).items()):
        if not (name.endswith("._uses_") or name == f"{TRAIN}.root_dir"):
            value = text.replace("drivetrain.", "") if "@" in text and "'" not in text else text
            with contextlib.suppress(SyntaxError, ValueError):
                value = ast.literal_eval(text)
            shown[re.sub(r"(^|/)drivetrain\.", r"\1", name)] = value
    return shown


def differences(one: Nest, other: Nest) -> dict[str, Difference]:
    """The settings that differ.

    A setting that only one side has in use is a default of another release, and is no difference.
    """
    sides = [_without_aliases(one), _without_aliases(other)]
    if any(side["passed"] is None for side in sides):  # It is not known what one was passed.
        sides = [
            x | {"passed": {}, "used": _without_overridden(x["used"], x["passed"] or {})}
            for x in sides
        ]
    names = sides[0]["used"].keys() & sides[1]["used"].keys()
    names |= {name for side in sides for name in (*side["waiting"], *side["passed"])}
    old, new = map(flat, sides)
    owners = sides[0]["owners"] | sides[1]["owners"]
    found = {}
    for name in sorted(names):
        first, second = _text_in(old, name), _text_in(new, name)
        if _as_number(first) != _as_number(second):
            selector, _, argument = name.rpartition("/")[2].rpartition(".")
            if selector == TRAIN:
                role = ROLES.get(argument, Role.FREE)
            else:
                role = ROLES.get(owners.get(name, ""), Role.FIXED)
            found[name] = Difference(first, second, role)
    return found


def _without_overridden(used: Mapping[str, str], passed: Mapping[str, str]) -> dict[str, str]:
    """Drops used settings that were passed with another value: gin's may be an earlier call's."""
    return {name: x for name, x in used.items() if _as_number(passed.get(name, x)) == _as_number(x)}


def _text_in(texts: Mapping[str, str], name: str) -> str:
    """A setting's text. A missing one falls back on the unscoped setting, then on the default."""
    plain = name.rpartition("/")[2]
    if name not in texts and plain in texts:
        return texts[plain]
    selector, _, argument = plain.rpartition(".")
    if name not in texts and selector in REGISTRY:
        parameter = parameters_of(selector).get(argument)
        if parameter is not None and parameter.default is not parameter.empty:
            return _text(parameter.default)
    return texts.get(name, "unbound")


def _as_number(text: str) -> str:
    """Normalises the numbers in a text, so that 1e6 and 1_000_000 compare equal."""
    return text if "'" in text else re.sub(r"(?<=\d)\.0\b", "", text)


def require_same(saved: Nest, now: Nest, root_dir: object) -> None:
    """Refuses a difference in any setting that a run must keep."""
    changes = [
        f"{name} was {old} and is {new}"
        for name, (old, new, role) in differences(saved, now).items()
        if role in (Role.FIXED, Role.WATCHES)
    ]
    if changes:
        raise JobError(
            f"{root_dir} holds a run with other settings: {'; '.join(changes)}. "
            "Repeat its settings to continue it, or choose another --root_dir."
        )


def have_same_callbacks(saved: Nest, now: Nest) -> bool:
    """Whether the callbacks are unchanged, so that one that ended the run would end it again."""
    return all(x.role is not Role.MAY_END for x in differences(saved, now).values())
