"""The cases, one file per topic. Any `Case` at a file's top level is found."""

import importlib
import pkgutil

from ..case import Case


def find_cases() -> dict[str, Case]:
    """Whole training runs come first."""
    cases: dict[str, Case] = {}
    for topic in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f".{topic.name}", __name__)
        for case in vars(module).values():
            if isinstance(case, Case) and cases.setdefault(case.name, case) is not case:
                raise ValueError(f"Two cases are named {case.name!r}.")
    return dict(sorted(cases.items(), key=lambda item: not item[0].startswith("train_")))
