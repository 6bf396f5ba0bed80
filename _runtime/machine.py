"""What this process may use of the machine."""

import contextlib
import itertools
import math
import os
import platform
import sys
from pathlib import Path
from typing import Any

_CGROUP = Path("/sys/fs/cgroup")
# Where versions 2 and 1 of Linux's control groups give a quota of processor time, and its period.
_QUOTA_FILES = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]


def count_cores() -> int:
    """The cores that it may run on, and that its container's quota lets it keep busy."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):  # No such file, or it says "max".
            quota, period = map(int, " ".join((_CGROUP / x).read_text() for x in names).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def uses_gpu() -> bool:
    """Whether this process has loaded TensorFlow, and TensorFlow computes on a GPU."""
    return bool(_visible_gpus())


def let_gpu_memory_grow() -> None:
    """Has TensorFlow take a GPU's memory as it needs it, unless the user has chosen how it does.

    By default the first process takes it all. This works until TensorFlow runs its first op, also
    for processes that are started afterwards, and does not load TensorFlow.
    """
    if not any(map(_has_memory_setting, _visible_gpus())):
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def _visible_gpus() -> list[Any]:
    tf = sys.modules.get("tensorflow")
    return list(tf.config.get_visible_devices("GPU")) if tf else []


def _has_memory_setting(gpu: Any) -> bool:
    config = sys.modules["tensorflow"].config
    growth = config.experimental.get_memory_growth(gpu)
    return growth is not None or config.get_logical_device_configuration(gpu) is not None


def prefer_onednn() -> None:
    """Turns on oneDNN's kernels, unless the user has chosen. Call it before TensorFlow loads.

    TensorFlow leaves them off without AVX-512, where they too speed up convolutions.
    """
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def onednn_setting() -> str:
    """Whether TensorFlow is told to use oneDNN's kernels, which round differently."""
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS", "unset")


def processor() -> str:
    """The kind of processor, which settles how sums are rounded."""
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
        first = itertools.takewhile(str.strip, lines)
        fields = {name.strip(): x.strip() for name, _, x in (y.partition(":") for y in first)}
        names = "model name", "cpu family", "model", "CPU part"
        return " ".join([platform.machine(), *(fields[x] for x in names if x in fields)])
    return f"{platform.machine()} {platform.processor()}"
