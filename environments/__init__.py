"""Environments: the base class, adapters, wrappers and batches."""

import lazy_loader

# What TF-Agents' package offers, each loaded on first use.
_NAMES = {
    "batched_py_environment": "BatchedPyEnvironment",
    "gym_wrapper": "GymWrapper",
    "parallel_py_environment": "ParallelPyEnvironment",
    "py_environment": "PyEnvironment",
    "suite_gym": "",
    "tf_environment": "TFEnvironment",
    "tf_py_environment": "TFPyEnvironment",
    "utils": "validate_py_environment",
    "wrappers": """
        ActionClipWrapper ActionDiscretizeWrapper ActionOffsetWrapper ActionRepeat
        FlattenObservationsWrapper HistoryWrapper ObservationFilterWrapper OneHotActionWrapper
        PyEnvironmentBaseWrapper RunStats TimeLimit
    """,
}
__getattr__, _, _ = lazy_loader.attach(
    __name__, list(_NAMES), {module: names.split() for module, names in _NAMES.items()}
)
