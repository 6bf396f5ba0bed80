"""A run goes on only with the task and the agent that it had, and jobs don't guess."""

import json

import numpy as np
import pytest

from tests.jobs.projects import Project

WAY_ON = "allow_inexact_resume"
SCRIPT = "job('my_task:Task')"
TASK = """
    from base import FiveSteps

    class Task(FiveSteps):
        def pay(self):
            r, c = 3, 2
            if self.t > 1000:
                return 7
            return r - c
"""

CONFIGURED = """
    import enum
    from base import FiveSteps

    class Config:
        def __init__(self, **fields):
            vars(self).update(fields)

        def __repr__(self):
            return repr(vars(self))

    class Level(enum.Enum):
        EASY, HARD = 1, 2

    class Task(FiveSteps):
        def __init__(self, config):
            self.config = config

        def pay(self):
            return -1 if "hard" in repr(self.config).lower() else 1

    config = {config}
    job(lambda: Task(config))
"""

PPO = """
    from drivetrain import PPOAgent

    lr = float(os.environ.get("LR", 1e-3))
    make = tiny_ppo(learning_rate=lambda p: lr * (1 - p))

    def fresh(*specs, seed):
        return make(*specs, seed=seed)

    def loaded(*specs, seed):
        agent = make(*specs, seed=seed)
        agent.set_state(make(*specs, seed=int(os.environ.get("WEIGHTS", 1))).get_state())
        return agent

    job("CartPole-v1", agent=globals()[os.environ.get("FACTORY", "loaded")], steps=8)
"""

WRAPPERS = """
    from base import FiveSteps

    class Shown(FiveSteps):
        def pay(self):
            return 0

    class Counting:
        def reset(self, **arguments):
            self.count += 1
            return super().reset(**arguments)

    class Curriculum(Counting, gym.Wrapper):
        def __init__(self, env, first):
            super().__init__(env)
            self.count = first

        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            return observation, reward + self.count, *rest

    class Shift(Counting, gym.ObservationWrapper):
        def __init__(self, env, first):
            super().__init__(env)
            self.count = first

        def observation(self, observation):
            return observation + np.float32(self.count)

    class Undeclared(gym.Wrapper):
        count = 0

        def reset(self, **arguments):
            self.count += 1
            observation, info = self.env.reset(**arguments)
            return observation + np.float32(self.count), info

        def step(self, action):
            observation, *rest = self.env.step(action)
            return observation + np.float32(self.count), *rest

    class Declared(Undeclared):
        def get_statistics(self):
            return self.count

        def set_statistics(self, statistics):
            self.count = statistics

    class PaysWhatItSees(gym.Wrapper):
        def step(self, action):
            observation, _, *rest = self.env.step(action)
            return observation, float(observation[0]), *rest
"""


@pytest.fixture
def finished(tmp_path):
    project = Project(tmp_path, my_task=TASK)
    project.run(SCRIPT)
    return project


@pytest.fixture(scope="module")
def ppo_project(tmp_path_factory):
    """Its tests leave its run as it is."""
    project = Project(tmp_path_factory.mktemp("ppo"))
    project.run(PPO)
    return project


@pytest.mark.parametrize(
    ("old", "new"),
    [("return r - c", "return -1"), ("r - c", "c - r"), ("return 7", "return 8")],
    ids=["reward", "operands", "a_branch_that_no_episode_takes"],
)
def test_an_edit_of_the_environments_module_stops_even_a_finished_run(finished, old, new):
    finished.edit("my_task", old, new)
    for steps in 40, 80:
        message = finished.stop(SCRIPT, steps=steps)
        assert "my_task" in message
        assert WAY_ON in message


@pytest.mark.parametrize(
    "config",
    ["Config(task='easy')", "Config(sim=Config(task='easy'))", "Config(level=Level.EASY)"],
)
def test_a_change_in_a_config_that_a_lambda_reads_stops_even_a_finished_run(tmp_path, config):
    project = Project(tmp_path)
    project.run(CONFIGURED.format(config=config))
    changed = CONFIGURED.format(config=config.replace("easy", "hard").replace("EASY", "HARD"))
    for steps in 40, 80:
        assert WAY_ON in project.stop(changed, steps=steps)


def test_a_change_in_a_file_that_the_environment_reads_stops(tmp_path):
    task = TASK.replace("r - c", "np.loadtxt('prices.txt')")
    project = Project(tmp_path, my_task=task)
    (tmp_path / "prices.txt").write_text("1.5")
    project.run(SCRIPT)
    (tmp_path / "prices.txt").write_text("2.5")
    assert WAY_ON in project.stop(SCRIPT, steps=80)


def test_comments_and_layout_may_change(finished):
    finished.edit("my_task", "class Task", "# The task.\n\n\nclass Task")
    finished.edit("my_task", "return r - c", "return (r\n    -c)  # Net of costs.")
    assert finished.run(SCRIPT, steps=80).warnings == []
    assert finished.result()["env_steps"] >= 80
    assert finished.result()["exact"] is True


def test_a_script_may_change_outside_the_definitions_that_the_job_is_given(tmp_path):
    project = Project(tmp_path)
    project.run(f"{TASK}\n    job(Task)")
    project.run(f"\n    print('Starting')\n{TASK}\n    job(Task)\n    print('Done')", steps=80)
    assert project.result()["exact"] is True
    assert WAY_ON in project.stop(f"{TASK.replace('7', '8')}\n    job(Task)", steps=120)


def test_init_from_may_be_spelt_with_a_slash(finished):
    (finished.folder / "run").rename(finished.folder / "ref")
    finished.run(SCRIPT, init_from="ref")
    finished.run(SCRIPT, init_from="ref/", steps=80)
    assert finished.result()["env_steps"] >= 80
    assert finished.result()["exact"] is True


def test_a_run_that_was_allowed_to_go_on_is_never_exact_again(finished):
    assert finished.result()["exact"] is True
    finished.edit("my_task", "r - c", "c - r")
    finished.run(SCRIPT, steps=80, allow_inexact_resume=True)
    assert finished.result()["eval_mean_return"] == -5
    assert finished.result()["exact"] is False
    finished.run(SCRIPT, steps=120)
    assert finished.result()["env_steps"] >= 120
    assert finished.result()["exact"] is False


def test_allowing_an_inexact_resume_does_not_make_it_one(finished):
    finished.run(SCRIPT, steps=80, allow_inexact_resume=True)
    assert finished.result()["exact"] is True


def test_the_command_stops_in_one_line_and_its_flag_goes_on(finished):
    finished.edit("my_task", "r - c", "c - r")
    arguments = "train", "run/operative_config.gin", "--root_dir=run", "--steps=80"
    line = finished.stop_command(*arguments)
    assert "my_task" in line
    assert WAY_ON in line
    assert finished.command(*arguments, f"--{WAY_ON}").value == 0
    assert finished.result()["exact"] is False


@pytest.mark.parametrize("allowed", [{}, {WAY_ON: True}], ids=["alone", "with_the_flag"])
def test_other_plain_settings_are_refused(finished, allowed):
    message = finished.stop(SCRIPT, steps=80, unroll_length=9, **allowed)
    assert "unroll_length was 8 and is 9" in message


def test_the_same_agent_factory_is_accepted(ppo_project):
    before = ppo_project.files()
    assert "has finished" in ppo_project.run(PPO).out
    assert ppo_project.files() == before


@pytest.mark.parametrize(
    "change",
    [{"FACTORY": "fresh"}, {"WEIGHTS": "2"}, {"LR": "1e-2"}],
    ids=["another_factory", "other_weights", "another_rate_in_a_lambda"],
)
def test_another_agent_stops_even_a_finished_run(ppo_project, change):
    message = ppo_project.stop(PPO, change)
    assert WAY_ON in message or "other settings" in message


def test_more_steps_past_an_annealed_learning_rate_stop(tmp_path):
    project = Project(tmp_path)
    script = "job('CartPole-v1', agent=tiny_ppo(anneal=True))"
    project.run(script, steps=8, schedule_steps=None)
    assert "schedule_steps" in project.stop(script, steps=40, schedule_steps=None)
    project.run(script, steps=40, schedule_steps=40)
    assert project.result()["env_steps"] >= 40


def test_an_agent_callable_without_a_seed_stops_a_new_run(tmp_path):
    script = "job('CartPole-v1', agent=lambda steps, actions: Checksums(steps, actions, None))"
    assert "seed" in Project(tmp_path).stop(script)


def test_a_job_on_windows_stops(tmp_path):
    script = """
        import sys

        sys.platform = "win32"
        job("CartPole-v1")
    """
    assert "Windows" in Project(tmp_path).stop(script)


def scores(folder, *envs):
    """The evaluation of a run on each, whose rows have played seven episodes by then."""
    project = Project(folder, my_task=WRAPPERS)
    jobs = [f"job(lambda: {env}, 'run_{number}', steps=70)" for number, env in enumerate(envs)]
    project.run("\n".join(["from my_task import *", *jobs]))
    results = (folder / f"run_{number}/result.json" for number in range(len(envs)))
    return [json.loads(path.read_text())["eval_mean_return"] for path in results]


def test_a_curriculum_starts_evaluation_as_built_whether_it_counts_in_ints_or_floats(tmp_path):
    assert scores(tmp_path, "Curriculum(Shown(), 1)", "Curriculum(Shown(), 1.0)") == [10, 10]


def test_an_observation_wrapper_takes_its_state_to_evaluation_be_it_ints_or_floats(tmp_path):
    envs = (f"PaysWhatItSees(Shift(Shown(), {first}))" for first in (1, 1.0))
    of_ints, of_floats = scores(tmp_path, *envs)
    assert of_ints == of_floats >= 5 * 7


def test_a_wrapper_with_get_statistics_takes_them_to_evaluation(tmp_path):
    assert scores(tmp_path, "PaysWhatItSees(Declared(Shown()))")[0] >= 5 * 7


def test_an_undeclared_wrapper_that_changes_observations_by_its_state_stops_a_new_job(tmp_path):
    project = Project(tmp_path, my_task=WRAPPERS)
    outcome = project.attempt("from my_task import *\njob(lambda: Undeclared(Shown()))")
    assert "Undeclared" in (outcome.stop or "")
    assert "get_statistics" in outcome.stop
    assert "result.json" not in project.files()


LONG_EPISODES = """
    from base import FiveSteps
    from rewards import final_reward

    class Env(FiveSteps):
        def __init__(self):
            self.prices = np.load("prices.npy")

        def step(self, action):
            self.t += 1
            is_last = self.t == len(self.prices)
            reward = final_reward() if is_last else self.prices[self.t]
            return self.shown.copy(), float(reward), is_last, False, {}

        def get_state(self):
            return self.t, self.shown

        def set_state(self, state):
            self.t, self.shown = state
"""


@pytest.mark.parametrize("named", ["Env.prices", "rewards"])
def test_a_change_beyond_the_recorded_steps_stops_a_finished_run(tmp_path, named):
    project = Project(tmp_path, task=LONG_EPISODES, rewards="def final_reward(): return 1")
    np.save(tmp_path / "prices.npy", np.ones(1100))
    project.run("job('task:Env')")
    if named == "rewards":
        project.edit("rewards", "1", "2")
    else:
        np.save(tmp_path / "prices.npy", 1.0 * (np.arange(1100) < 1090))
    assert named in project.stop("job('task:Env')")
