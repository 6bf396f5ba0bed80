# Third-party packages come from the active Python environment: see .bazelrc.

load("//:tools/pytest.bzl", "pytest_test")

package(default_visibility = ["//visibility:public"])

licenses(["notice"])

py_library(
    name = "root",
    srcs = ["__init__.py"],
    data = [
        "__init__.pyi",
        "py.typed",
    ],
)

py_library(
    name = "_runtime",
    srcs = glob(["_runtime/**/*.py"]),
    deps = [":root"],
)

py_library(
    name = "specs",
    srcs = glob(["specs/**/*.py"]),
    deps = [
        ":_runtime",
        ":root",
    ],
)

py_library(
    name = "trajectories",
    srcs = glob(["trajectories/**/*.py"]),
    deps = [
        ":_runtime",
        ":root",
        ":specs",
    ],
)

py_library(
    name = "environments",
    srcs = glob(["environments/**/*.py"]),
    deps = [
        ":_runtime",
        ":policies",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

py_library(
    name = "policies",
    srcs = glob(["policies/**/*.py"]),
    deps = [
        ":_runtime",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

py_library(
    name = "observers",
    srcs = glob(["observers/**/*.py"]),
    deps = [
        ":_runtime",
        ":environments",
        ":metrics",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

py_library(
    name = "metrics",
    srcs = glob(["metrics/**/*.py"]),
    deps = [
        ":_runtime",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

py_library(
    name = "recordings",
    srcs = glob(["recordings/**/*.py"]),
    deps = [
        ":_runtime",
        ":environments",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

py_library(
    name = "replay_buffers",
    srcs = glob(["replay_buffers/**/*.py"]),
    deps = [
        ":_runtime",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

py_library(
    name = "drivers",
    srcs = glob(["drivers/**/*.py"]),
    deps = [
        ":_runtime",
        ":environments",
        ":observers",
        ":policies",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

py_library(
    name = "eval",
    srcs = glob(["eval/**/*.py"]),
    deps = [
        ":_runtime",
        ":drivers",
        ":environments",
        ":metrics",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

py_library(
    name = "agents",
    srcs = glob(["agents/**/*.py"]),
    deps = [
        ":_runtime",
        ":policies",
        ":replay_buffers",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

py_library(
    name = "interop",
    srcs = glob(["interop/**/*.py"]),
    deps = [
        ":_runtime",
        ":agents",
        ":environments",
        ":policies",
        ":recordings",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

py_library(
    name = "configs",
    srcs = glob(["configs/**/*.py"]),
    data = glob(["configs/*.gin"]),
    deps = [":root"],
)

py_library(
    name = "jobs",
    srcs = glob(["jobs/**/*.py"]),
    deps = [
        ":_runtime",
        ":agents",
        ":configs",
        ":drivers",
        ":environments",
        ":interop",
        ":observers",
        ":policies",
        ":recordings",
        ":replay_buffers",
        ":root",
        ":specs",
        ":trajectories",
    ],
)

# The whole package. A gin file may import any folder, so the command needs them all.
py_library(
    name = "library",
    srcs = ["__main__.py"],
    deps = [
        ":_runtime",
        ":agents",
        ":configs",
        ":drivers",
        ":environments",
        ":eval",
        ":interop",
        ":jobs",
        ":metrics",
        ":observers",
        ":policies",
        ":recordings",
        ":replay_buffers",
        ":specs",
        ":trajectories",
    ],
)

py_binary(
    name = "drivetrain",
    srcs = ["tools/bazel_main.py"],
    main = "tools/bazel_main.py",
    deps = [":library"],
)

py_library(
    name = "test_support",
    testonly = True,
    srcs = glob(
        ["tests/**/*.py"],
        exclude = ["tests/**/*_test.py"],
    ),
    data = ["pyproject.toml"],
    deps = [":library"],
)

pytest_test(
    name = "repository_test",
    srcs = glob(["tests/*_test.py"]),
    data = glob([
        "docs/*",
        "examples/**",
        "tests/**/*_test.py",
    ]) + [
        "BUILD",
        "LICENSE",
        "README.md",
        "constraints.txt",
    ],
)

pytest_test(
    name = "_runtime_test",
    srcs = glob(["tests/_runtime/**/*_test.py"]),
)

pytest_test(
    name = "agents_test",
    srcs = glob(["tests/agents/**/*_test.py"]),
    data = glob([
        "benchmarks/*.py",
        "examples/td3/*",
    ]),
)

pytest_test(
    name = "drivers_test",
    srcs = glob(["tests/drivers/**/*_test.py"]),
    data = ["tools/loopback_only"],
)

pytest_test(
    name = "environments_test",
    srcs = glob(["tests/environments/**/*_test.py"]),
    data = glob(["examples/simulators/*.py"]),
)

pytest_test(
    name = "eval_test",
    srcs = glob(["tests/eval/**/*_test.py"]),
)

pytest_test(
    name = "interop_test",
    srcs = glob(["tests/interop/**/*_test.py"]),
    data = glob(["tests/recordings/version_*/*"]) + [
        "docs/datasets.md",
        "docs/migration.md",
    ],
)

pytest_test(
    name = "jobs_test",
    srcs = glob(["tests/jobs/**/*_test.py"]),
    data = glob([
        "benchmarks/*.py",
        "docs/tutorial.md",
        "examples/**",
        "tests/jobs/run_version_*/**",
        "tests/released/environments_*.py",
        "tests/released/runs_8e8ff2e/**",
        "tools/loopback_only",
    ]),
)

pytest_test(
    name = "metrics_test",
    srcs = glob(["tests/metrics/**/*_test.py"]),
)

pytest_test(
    name = "observers_test",
    srcs = glob(["tests/observers/**/*_test.py"]),
    tags = ["quick"],
)

pytest_test(
    name = "policies_test",
    srcs = glob(["tests/policies/**/*_test.py"]),
)

pytest_test(
    name = "recordings_test",
    srcs = glob(["tests/recordings/**/*_test.py"]),
    data = glob(["tests/recordings/version_*/*"]) + ["docs/recordings.md"],
)

pytest_test(
    name = "released_test",
    srcs = glob(["tests/released/**/*_test.py"]),
    data = glob([
        "benchmarks/*.py",
        "tests/released/agents_*.zip",
        "tests/released/environments_*.py",
        "tests/released/metrics_8e8ff2e/*",
        "tests/released/runs_*/**",
    ]),
)

pytest_test(
    name = "replay_buffers_test",
    srcs = glob(["tests/replay_buffers/**/*_test.py"]),
)

pytest_test(
    name = "specs_test",
    srcs = glob(["tests/specs/**/*_test.py"]),
    tags = ["quick"],
)

pytest_test(
    name = "trajectories_test",
    srcs = glob(["tests/trajectories/**/*_test.py"]),
)
