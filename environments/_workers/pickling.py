"""Values packed for another interpreter, which unpacks them only if it needs them."""

import copy
import functools
import io
import pickle
import types
from collections.abc import Callable
from typing import Any

import cloudpickle  # type: ignore[import-untyped, unused-ignore]
import gin
import numpy as np

_ADVICE = (
    "Build locks, open files and connections inside the environment's constructor, and keep "
    "code in the script itself or in a module that can be imported from sys.path."
)


class Pickled:
    """A pickled value. If it cannot make the journey, only `open` fails, and says why.

    Calling it, deep-copying it or reading an attribute acts on the value, so it can stand in for an
    entry point in Gymnasium's registry or for a gin binding.

    Args:
        value: Anything that cloudpickle takes, or a part of a gin configuration.
        label: What an error calls the value.
    """

    def __init__(self, value: Any, label: str) -> None:
        self._label = label
        self._payload, self._problem = b"", ""
        try:
            self._payload = dumps(value)
        except Exception as error:
            self._problem = f"{type(error).__name__}: {error}"

    def check(self) -> None:
        """Raises if the value could not be packed."""
        if self._problem:
            raise self._error(self._problem)

    def open(self) -> Any:
        """The value, which is unpacked once."""
        self.check()
        if "_value" not in vars(self):
            try:
                self._value = pickle.loads(self._payload)
            except Exception as error:
                raise self._error(f"{type(error).__name__}: {error}") from error
        return self._value

    def _error(self, problem: str) -> TypeError:
        return TypeError(f"{self._label} cannot be sent between processes ({problem}). {_ADVICE}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.open()(*args, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.open(), memo)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.open(), name)


def dumps(value: Any) -> bytes:
    """Like `cloudpickle.dumps`, but gin's wrappers and references survive."""
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.dtype) and value.isbuiltin == 1:
            return np.dtype, (value.char,)  # Keeps it a singleton, which conformers are quick on.
        if isinstance(value, gin.config.ConfigurableReference):
            if value.configurable.selector == "gin.constant":
                return _Reference, (functools.partial(_same, copy.deepcopy(value)), [], True)
            return _Reference, (value.configurable.wrapper, value.scopes, value.evaluate)
        reduced = super().reducer_override(value)
        by_value = reduced is not NotImplemented and isinstance(value, types.FunctionType)
        if by_value and value.__globals__ is vars(gin.config):
            # cloudpickle would give this wrapper a private copy of gin's tables and locks.
            names = {name: getattr(value, name) for name in ("__name__", "__qualname__")}
            return _gin_function, (value.__code__, value.__closure__), (vars(value), names)
        return reduced


def _same(value: Any) -> Any:
    return value


def _gin_function(code: types.CodeType, closure: tuple[types.CellType, ...]) -> Callable[..., Any]:
    return types.FunctionType(code, vars(gin.config), closure=closure)


class _Reference:
    """Gin's `@scope/name` or `@scope/name()`, without the need for a registered name."""

    def __init__(self, target: Callable[..., Any], scopes: list[str], evaluate: bool) -> None:
        self._target, self._scopes, self._evaluate = target, scopes, evaluate

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """Gin resolves references by deep-copying the bindings."""
        target = self._call_in_scope if self._scopes else self._target
        return target() if self._evaluate else target

    def _call_in_scope(self, *args: Any, **kwargs: Any) -> Any:
        with gin.config_scope(self._scopes):
            return self._target(*args, **kwargs)
