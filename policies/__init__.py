"""Policies: the base class, and random, scripted and Keras policies."""

import lazy_loader

# What TF-Agents' package offers, each loaded on first use.
_NAMES = {
    "epsilon_greedy_policy": "EpsilonGreedyPolicy",
    "greedy_policy": "GreedyPolicy",
    "py_policy": "",
    "py_tf_eager_policy": "PyTFEagerPolicy",
    "random_py_policy": "",
    "random_tf_policy": "",
    "scripted_py_policy": "",
    "tf_policy": "TFPolicy",
}
__getattr__, _, _ = lazy_loader.attach(
    __name__, list(_NAMES), {module: names.split() for module, names in _NAMES.items()}
)
