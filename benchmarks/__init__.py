"""Speed and learning benchmarks, run from the checkout with `python -m benchmarks`."""
