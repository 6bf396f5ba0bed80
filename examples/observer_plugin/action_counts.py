"""An observer plugin that counts how often each discrete action is taken."""

import json
from pathlib import Path
from typing import Any

import numpy as np


class ActionCounts:
    """Logs each action's share, and leaves the counts in `action_counts.json`."""

    name = "actions"

    def __init__(self, data_spec: Any, root_dir: Path) -> None:
        self._first = int(data_spec.action.minimum)
        self._counts = np.zeros(data_spec.action.num_values, np.int64)
        self._path = root_dir / "action_counts.json"

    def __call__(self, trajectory: Any) -> None:
        # A boundary's action is ignored by the environment, so it does not count.
        taken = np.extract(~trajectory.is_boundary(), trajectory.action)
        np.add.at(self._counts, taken - self._first, 1)

    def metrics(self) -> dict[str, float]:
        shares = self._counts / max(1, self._counts.sum())
        return {str(action): share for action, share in enumerate(shares, self._first)}

    def get_state(self) -> np.ndarray:
        return self._counts.copy()

    def set_state(self, state: np.ndarray) -> None:
        self._counts = state.copy()

    def close(self) -> None:
        if self._counts.any():
            self._path.write_text(json.dumps(self._counts.tolist()))
