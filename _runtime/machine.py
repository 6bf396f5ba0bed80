"""What this process may use of the machine."""

import contextlib
import itertools
import math
import os
import platform
from pathlib import Path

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
