"""Runs pytest on the files that a Bazel test target names."""

import os
import sys

import pytest

if __name__ == "__main__":
    report = f"--junitxml={os.environ['XML_OUTPUT_FILE']}"
    selection = os.environ.get("TESTBRIDGE_TEST_ONLY", "")  # From `bazel test --test_filter`.
    sys.exit(pytest.main([report, "-k", selection, "-p", "no:cacheprovider", *sys.argv[1:]]))
