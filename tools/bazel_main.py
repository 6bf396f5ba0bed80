"""The `drivetrain` command under Bazel, which starts a file and so cannot use `python -m`."""

import os
import runpy

if __name__ == "__main__":
    # `bazel run` starts in its own output tree; relative paths should mean the caller's folder.
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    runpy.run_module("drivetrain", run_name="__main__", alter_sys=True)
