"""A test target that hands its files to pytest."""

def pytest_test(name, srcs, **kwargs):
    native.py_test(
        name = name,
        srcs = srcs + ["tools/bazel_pytest.py"],
        size = "large",
        main = "tools/bazel_pytest.py",
        args = srcs,
        deps = [":test_support"],
        **kwargs
    )
