import json
import runpy
from pathlib import Path

import gin
import optuna

from drivetrain.jobs._commands import cli

SEARCH = Path(__file__).parents[2] / "examples/optuna_search/search.py"


def test_a_trial_that_does_not_learn_is_pruned(tmp_path, capsys):
    search = runpy.run_path(str(SEARCH))
    gin.bind_parameter("drivetrain.PPOAgent.jit_compile", False)
    gin.bind_parameter("drivetrain.train.eval_episodes", 4)
    study = search["open_study"](tmp_path)
    for rate in (3e-3, 1e-5):
        study.enqueue_trial({"learning_rate": rate, "gamma": 0.98})
    search["main"]([str(tmp_path), "--steps=3e3", "--trials=2", "--unpruned_trials=1"])

    good, poor = study.trials
    assert (good.state.name, poor.state) == ("COMPLETE", optuna.trial.TrialState.PRUNED)
    assert list(good.intermediate_values) == [1, 2, 3, 4, 5]
    assert len(poor.intermediate_values) < 5
    assert capsys.readouterr().out.endswith(f"in {tmp_path / 'trial_0'}\n")
    assert cli.run(["compare", str(tmp_path), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [group["iqm"] for group in report["groups"]] == [good.value]
    assert [Path(run["path"]).name for run in report["left_out"]] == ["trial_1"]
