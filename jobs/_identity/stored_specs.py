"""A run's specs, from which its agent can be built without its environment."""

import dataclasses
from typing import Any, Self

import numpy as np

from ...policies.action_masks import observation_without_mask
from ...recordings._flat_logs import INFERRED
from ...specs import ArraySpec, BoundedArraySpec, Nest, as_array_specs, nest
from ...trajectories import TimeStep
from ..errors import JobError
from ..experience_source import HasSpecs


@dataclasses.dataclass(frozen=True)
class StoredSpecs:
    """Stands in for an environment where only `time_step_spec` and `action_spec` are needed."""

    specs: tuple[Nest, Nest]

    @classmethod
    def of(cls, env: HasSpecs) -> Self:
        """The specs of an environment."""
        return cls(as_array_specs((tuple(env.time_step_spec()), env.action_spec())))

    def time_step_spec(self) -> TimeStep:
        return TimeStep(*self.specs[0])

    def action_spec(self) -> Nest:
        return self.specs[1]

    def without_mask(self) -> Self:
        """The specs from before a job added an action mask to the observation."""
        *rest, observation = self.specs[0]
        return type(self)(((*rest, observation_without_mask(observation)[0]), self.specs[1]))

    def require_in(self, env: HasSpecs, subject: str, *settings: str) -> None:
        """Raises if `env` has other observation or action specs. The message names `subject`."""
        if differences := _differences(self, self.of(env)):
            raise JobError(
                f"{subject} has other specs than the policy was trained for: {differences[0]}.",
                *settings,
            )

    def misfit_as_data_for(self, env: "StoredSpecs") -> str:
        """How these specs of recorded data differ from an environment's; empty if they can serve.

        The data's values are cast and checked, so its dtypes and its observations' bounds are free.
        """
        data, own = _by_path(self), _by_path(env)
        if data.keys() != own.keys():
            return f"it has {', '.join(data)}, and the environment {', '.join(own)}"
        for path, spec in data.items():
            if spec.shape != own[path].shape:
                shapes = f"{list(spec.shape)} in the data and {list(own[path].shape)} here"
                return f"{path} has the shape {shapes}"
            if path.startswith("action") and (text := _other_bounds(path, spec, own[path])):
                return text
        return ""

    def as_data(self) -> Nest:
        """The containers with `None` for each spec, and the specs' fields in the same order."""
        containers = nest.map_structure(lambda _: None, self.specs)
        return {"containers": containers, "leaves": list(map(_fields, nest.flatten(self.specs)))}

    @classmethod
    def from_data(cls, data: Nest) -> Self:
        """The inverse of `as_data`."""
        return cls(nest.pack_as(data["containers"], map(_spec, data["leaves"])))


def _by_path(specs: StoredSpecs) -> dict[str, ArraySpec]:
    observations = nest.named_leaves(specs.time_step_spec().observation, "observation")
    return dict(observations + nest.named_leaves(specs.action_spec(), "action"))


def _differences(trained: StoredSpecs, given: StoredSpecs) -> list[str]:
    old, new = _by_path(trained), _by_path(given)
    if lacking := [path for path in old if path not in new]:
        added = "".join(f", and has {path}" for path in new if path not in old)
        return [f"it lacks {', '.join(lacking)}{added}"]
    if list(old) != list(new):
        return [f"it has {', '.join(new)} in place of {', '.join(old)}"]
    return [x for path in old if (x := _difference(path, old[path], new[path]))]


def _difference(path: str, old: ArraySpec, new: ArraySpec) -> str:
    if (
        old.name == INFERRED
        and old.shape == new.shape
        and np.can_cast(new.dtype, old.dtype, "same_kind")
    ):
        return ""
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return f"{path} was {old.dtype} {list(old.shape)} and is {new.dtype} {list(new.shape)}"
    return _other_bounds(path, old, new)


def _other_bounds(path: str, old: ArraySpec, new: ArraySpec) -> str:
    specs = [BoundedArraySpec.from_spec(x) for x in (old, new) if x.dtype.kind in "iuf"]
    for side in ("minimum", "maximum") if len(specs) == 2 else ():
        was, now = (np.broadcast_to(getattr(x, side), x.shape) for x in specs)
        if old.dtype != new.dtype:
            with np.errstate(over="ignore"):
                was, now = (np.nan_to_num(x.astype(np.float32)) for x in (was, now))
        for index in map(tuple, np.argwhere(was != now)[:1]):
            place = path + "".join(f"[{i}]" for i in index)
            return f"the {side} of {place} was {was[index]:g} and is {now[index]:g}"
    return ""


def _fields(spec: ArraySpec) -> Nest:
    fields: Nest = {
        "shape": spec.shape,
        "dtype": spec.dtype.str,
        "name": spec.name,
        "space": spec.space,
        "stacked": spec.stacked,
    }
    if isinstance(spec, BoundedArraySpec):
        fields |= {"minimum": spec.minimum, "maximum": spec.maximum}
    return fields


def _spec(fields: dict[str, Any]) -> ArraySpec:
    arguments = {name: value for name, value in fields.items() if name not in ("space", "stacked")}
    spec = (BoundedArraySpec if "minimum" in fields else ArraySpec)(**arguments)
    spec.space, spec.stacked = fields["space"], fields["stacked"]
    return spec
