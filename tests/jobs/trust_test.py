"""Opening a run imports and calls nothing that the run names, unless the caller allows it."""

import shutil
from pathlib import Path

import pytest

from drivetrain.jobs._gin.untrusted import require_bundled_environment
from drivetrain.jobs.imported import UntrustedError
from tests.jobs.projects import Project

TASK = """
    from base import FiveSteps

    open("imported_task", "w").close()  # In the folder of whoever imports this.

    class Task(FiveSteps):
        def pay(self):
            return {pay}
"""

# Leaves in `value` the message with which each way to open the run stopped, or None.
EVERY_WAY = """
    import contextlib, io, sys
    from drivetrain.jobs.errors import JobError

    def stop_of(use):
        try:
            use()
        except JobError as error:
            return str(error)

    def line_of(*arguments):
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            return errors.getvalue() if command(*arguments) else None

    path = list(sys.path)
    run = load_run("run")
    assert run.metrics[-1]["env_steps"] == run.result["env_steps"]
    value = {
        "policy": stop_of(lambda: run.policy),
        "agent": stop_of(lambda: run.agent),
        "make_env": stop_of(run.make_env),
        "evaluate": line_of("evaluate", "run", "--episodes=1"),
        "collect": line_of("collect", "run", "--episodes=1", "--root_dir=recording"),
        "export": line_of("export", "run", "--output_dir=export"),
    }
    assert sys.path == path
"""

FIRST_REWARD = """
    def first_reward(run):
        env = run.make_env()
        env.reset()
        return float(env.step(0).reward)
"""


def stops_in(project):
    """The ways to open its run that stop. Each must name the way on."""
    stops = {way: x for way, x in project.run(EVERY_WAY).value.items() if x is not None}
    assert all("trust_code" in x or "Pass what train was" in x for x in stops.values()), stops
    return set(stops)


def received(run, folder):
    """The project of someone who was given only the run's folder."""
    shutil.copytree(run, folder / "run")
    return Project(folder)


def trained(folder, pay=1):
    """A project with a run of its own environment and its own agent."""
    project = Project(folder, task=TASK.format(pay=pay))
    project.run("job('task:Task')")
    (folder / "imported_task").unlink()
    return project


@pytest.fixture(scope="module")
def ppo_run(tmp_path_factory):
    """Bundled networks with a lambda for a learning rate, on a user's environment."""
    project = Project(tmp_path_factory.mktemp("author"), task=TASK.format(pay=1))
    project.run("job('task:Task', agent=tiny_ppo(learning_rate=lambda p: 1e-3 * (1 - p)), steps=8)")
    return project.folder / "run"


@pytest.fixture(scope="module")
def cartpole_run(tmp_path_factory):
    """It names nothing but Drivetrain and Gymnasium."""
    project = Project(tmp_path_factory.mktemp("author"))
    project.run("job('CartPole-v1', agent=tiny_ppo(), steps=8)")
    return project.folder / "run"


def test_a_run_of_bundled_parts_needs_no_trust(cartpole_run, tmp_path):
    script = """
        run = load_run("run")
        env = run.make_env()
        env.step(run.policy.action(env.reset()).action)
        value = command("evaluate", "run", "--episodes=1")
    """
    assert received(cartpole_run, tmp_path).run(script).value == 0


def test_the_policy_and_the_export_need_neither_the_environment_nor_trust(ppo_run, tmp_path):
    project = received(ppo_run, tmp_path)
    project.write(task=TASK.format(pay=1))
    assert stops_in(project) - {"agent"} == {"make_env", "evaluate", "collect"}
    assert (tmp_path / "export/policy.tflite").exists()
    assert not (tmp_path / "imported_task").exists()


def test_an_environment_that_the_caller_passes_is_taken_as_it_is(ppo_run, tmp_path):
    project = received(ppo_run, tmp_path)
    project.write(mine=TASK.format(pay=-3))
    script = f"""{FIRST_REWARD}
    from mine import Task

    value = first_reward(load_run("run", env=Task))
    assert command("evaluate", "run", "--episodes=1", "--env=mine:Task") == 0
    """
    outcome = project.run(script)
    assert outcome.value == -3
    assert "Mean return -15 " in outcome.out


def test_a_module_in_the_folder_that_the_config_imports_is_not_run(cartpole_run, tmp_path):
    project, config = received(cartpole_run, tmp_path), tmp_path / "run/operative_config.gin"
    (tmp_path / "run/extra.py").write_text("open('was_run', 'w').close()\n")
    config.write_text(f"import extra\n{config.read_text()}")
    stops_in(project)
    assert not (tmp_path / "was_run").exists()


@pytest.mark.parametrize("setting", ["train.env", "PPOAgent.learning_rate"])
def test_a_function_that_the_config_names_is_not_called(cartpole_run, tmp_path, setting):
    project, config = received(cartpole_run, tmp_path), tmp_path / "run/operative_config.gin"
    lines = [
        "import drivetrain.jobs.imported",
        *(x for x in config.read_text().splitlines() if not x.startswith(f"drivetrain.{setting} ")),
        f"drivetrain.{setting} = @named/drivetrain.imported()",
        "named/drivetrain.imported._name_ = 'os:mkdir'",
        "named/drivetrain.imported._args_ = ['was_called']",
        "named/drivetrain.imported._call_ = True",
    ]
    config.write_text("\n".join(lines) + "\n")
    stops_in(project)
    assert not (tmp_path / "was_called").exists()


def test_a_run_of_a_users_own_agent_gives_only_its_metrics_without_trust(tmp_path):
    ways = {"policy", "agent", "make_env", "evaluate", "collect", "export"}
    assert stops_in(trained(tmp_path)) == ways
    assert not (tmp_path / "imported_task").exists()


def test_a_run_of_an_older_format_imports_nothing_without_trust(tmp_path):
    stored = Path(__file__).parents[1] / "released/runs_8e8ff2e/dqn_python"
    script = """
        import sys

        run = load_run("run")
        assert run.result["env_steps"] == run.metrics[-1]["env_steps"] == 106
        value = command("evaluate", "run"), "tests.released.environments_8e8ff2e" in sys.modules
    """
    outcome = received(stored, tmp_path).run(script)
    assert outcome.value == [1, False]
    assert "trust_code" in outcome.err


def test_with_trust_the_run_opens_with_its_own_code(tmp_path):
    script = f"""{FIRST_REWARD}
    run = load_run("run", trust_code=True)
    assert run.policy is run.agent.policy
    value = [
        first_reward(run),
        command("evaluate", "run", "--episodes=1", "--trust_code"),
        command("collect", "run", "--episodes=1", "--trust_code", "--root_dir=recording"),
        command("export", "--help"),
    ]
    """
    outcome = trained(tmp_path, pay=2).run(script)
    assert outcome.value == [2, 0, 0, 0]
    assert "Mean return 10 " in outcome.out
    assert "--trust_code" in outcome.out


def test_an_environment_that_plays_differently_stops_even_with_trust(tmp_path):
    project = trained(tmp_path)
    project.edit("task", "return 1", "return -1")
    assert "task" in project.stop("load_run('run', trust_code=True).make_env()")
    assert "task" in project.stop_command("evaluate", "run", "--episodes=1", "--trust_code")
    assert project.run("value = load_run('run', trust_code=True).result").value == project.result()


def test_runs_of_namesake_modules_each_get_their_own_environment_or_stop(tmp_path):
    def rewards(*folders):
        script = f"""{FIRST_REWARD}
    from drivetrain.jobs.errors import JobError

    value = []
    for folder in {folders}:
        try:
            value.append(first_reward(load_run(f"{{folder}}/run", trust_code=True)))
        except JobError:
            value.append("stops")
        """
        return Project(tmp_path).run(script).value

    trained(tmp_path / "one", pay=1)
    trained(tmp_path / "two", pay=2)
    one, two = rewards("one", "two")
    assert one in (1, "stops")
    assert two in (2, "stops")
    (tmp_path / "one").rename(tmp_path / "archive")
    assert rewards("archive") in ([1], ["stops"])
    (tmp_path / "two").rename(tmp_path / "one")
    assert rewards("archive") in ([1], ["stops"])


def test_a_renamed_project_opens_and_extends_its_run(tmp_path):
    trained(tmp_path / "old", pay=2)
    project = Project((tmp_path / "old").rename(tmp_path / "new"))
    trained(tmp_path / "old", pay=3)
    script = f"{FIRST_REWARD}\n    value = first_reward(load_run('run', trust_code=True))"
    assert project.run(script).value == 2
    project.run("job('task:Task')", steps=80)
    assert project.result()["exact"] is True


@pytest.mark.parametrize("name", ["pettingzoo_maze:env", "mpe2_mine:parallel_env", "os:getcwd"])
def test_a_module_named_like_a_simulator_is_not_taken_for_it(name):
    with pytest.raises(UntrustedError):
        require_bundled_environment(name)
    require_bundled_environment("mpe2.simple_spread_v4:parallel_env")
