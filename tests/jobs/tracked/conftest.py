import os

import pytest


@pytest.fixture(autouse=True)
def _only_under_the_guard(monkeypatch):
    if not os.environ.get("DRIVETRAIN_LOOPBACK_ONLY"):
        pytest.skip("Run these under tools/loopback_only.")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
