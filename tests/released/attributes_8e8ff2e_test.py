"""The environments' attributes in stored runs of format 2 are restored when those runs extend."""

import shutil
from pathlib import Path

import pytest

from benchmarks.kills import read_log
from drivetrain.jobs._commands import cli
from tests.released import environments_8e8ff2e

RUNS = Path(__file__).parent / "runs_8e8ff2e"

# The mean returns that 8e8ff2e logs after step 106, both when it extends these runs and when it
# runs to 200 steps without a break. They depend on what is carried, and not on the actions.
RETURNS = {
    "ppo_attributes": [880.6, 931.7, 1046.5, 1317.4],
    "ppo_engine": [661.5, 780.5, 899.5, 1256.5],
    "ppo_get_state": [413.0, 483.0, 553.0, 763.0],
}


@pytest.mark.parametrize("name", RETURNS)
def test_an_extended_run_is_paid_what_an_unbroken_one_is(name, tmp_path, monkeypatch):
    monkeypatch.setattr(environments_8e8ff2e.Attributes, "resets_of_all", 0)
    folder = shutil.copytree(RUNS / name, tmp_path / "run")
    config = folder / "operative_config.gin"
    assert cli.run(["train", str(config), f"--root_dir={folder}", "--steps=200"]) == 0
    added = [line for line in read_log(folder) if line["env_steps"] > 106]
    assert [line["env_steps"] for line in added] == [140, 158, 176, 210]
    assert [line["episodes"] for line in added] == [20, 22, 24, 30]
    assert [line["mean_return"] for line in added] == pytest.approx(RETURNS[name])
