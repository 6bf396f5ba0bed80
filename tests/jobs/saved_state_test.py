"""A resume restores what environments and agents carry, or stops and names what it would lose."""

import shutil
import zipfile
from pathlib import Path

import pytest

from tests import state_kinds
from tests.jobs.projects import Project

WAY_ON = "allow_inexact_resume"
SCRIPT = "job('task:Env', steps=120)"
UPDATE = 5  # The last checkpoint before it falls within an episode.


def with_env(folder, source):
    return Project(folder, task=f"\n        from base import FiveSteps\n{source}")


def assert_resumes_exactly(project, script=SCRIPT, **settings):
    """Kills a run, and compares its end with an unbroken one's."""
    killed = project.kill(script, UPDATE, **settings)
    resumed = project.run(script, **settings)
    assert "Continuing from step" in resumed.out
    project.run(script.replace("steps=", "'whole', steps="), **settings)
    assert project.last_line() == project.last_line("whole")
    assert killed.warnings + resumed.warnings == []
    assert project.result()["exact"] is True


LOSES_STATE = """
        def numbers():
            yield from range(999)

        class Env(FiveSteps):
            def __init__(self):
                self.episodes, self.table = 0, None

            def begin(self):
                self.episodes += 1
                if self.episodes == 7:  # Early in the second unroll of 28 steps.
                    self.table = numbers()
                number = next(self.table) if self.table else 0
                return number if self.episodes > 14 else 0
"""

COUNTS_ON_THE_CLASS = """
        class Env(FiveSteps):
            episodes = 0

            def begin(self):
                Env.episodes += 1
                return Env.episodes
"""


@pytest.mark.parametrize(
    "kind",
    [
        "date",
        "decimal",
        "fraction",
        "complex",
        "path",
        "bytearray",
        "timestamp",
        "nested_defaultdict",
        "absent",
    ],
)
def test_an_everyday_value_resumes_exactly(tmp_path, kind):
    project = Project(tmp_path, **state_kinds.modules({kind: "attribute"}))
    assert_resumes_exactly(project, "job('task:make', steps=120)")


@pytest.mark.parametrize("kind", ["data_frame", "queue", "new_distribution"])
def test_the_first_checkpoint_after_a_change_says_whether_the_resume_will_stop(tmp_path, kind):
    project = Project(tmp_path, **state_kinds.modules({kind: "attribute"}))
    script, attribute = "job('task:make', steps=120)", f"Env.{state_kinds.variable_of(kind)}"
    warned = project.kill(script, 2).warnings
    if not warned:
        shutil.rmtree(tmp_path / "run")
        assert_resumes_exactly(project, script)
        return
    assert any(attribute in x and "get_state" in x for x in warned), warned
    message = project.stop(script)
    assert attribute in message
    assert WAY_ON in message


def test_state_that_would_be_lost_is_announced_then_stops_then_may_be_given_up(tmp_path):
    project, script = (
        with_env(tmp_path, LOSES_STATE),
        "job('task:Env', steps=200, unroll_length=28)",
    )
    assert project.kill(script, 2).warnings == []
    warned = project.kill(script, 3).warnings
    assert any("Env.table" in x and "get_state" in x for x in warned), warned
    message = project.stop(script)
    assert "Env.table" in message
    assert WAY_ON in message
    line = project.stop_command("train", "run/operative_config.gin", "--root_dir=run")
    assert "Env.table" in line
    project.run(script, allow_inexact_resume=True)
    assert project.result()["exact"] is False


def test_a_run_that_was_never_resumed_is_exact_whatever_it_could_not_save(tmp_path):
    project = with_env(tmp_path, LOSES_STATE)
    project.run(SCRIPT)
    result = project.result()
    assert result["exact"] is True
    project.run(SCRIPT)  # It has finished, so nothing is restored.
    assert project.result() == result


@pytest.mark.parametrize("holder", ["environment", "wrapper"])
def test_get_state_saves_what_attributes_cannot(tmp_path, holder):
    source = f"""
        class Draws:
            def skip(self, drawn):
                self.drawn, self.numbers = drawn, (n for n in range(drawn, 999))

            def draw(self):
                self.drawn += 1
                return next(self.numbers)

        class Drawing(Draws, FiveSteps):
            def __init__(self):
                self.skip(0)

            def begin(self):
                return self.draw()

            def get_state(self):
                return self.drawn, self.t, self.shown

            def set_state(self, state):
                drawn, self.t, self.shown = state
                self.skip(drawn)

        class Bonus(Draws, gym.RewardWrapper):
            def __init__(self, env):
                super().__init__(env)
                self.skip(0)

            def reward(self, reward):
                return reward + self.draw()

            def get_state(self):
                return self.drawn

            def set_state(self, state):
                self.skip(state)

        class Counting(FiveSteps):
            episodes = 0

            def begin(self):
                self.episodes += 1
                return self.episodes

        def Env():
            return {"Drawing()" if holder == "environment" else "Bonus(Counting())"}
    """
    assert_resumes_exactly(with_env(tmp_path, source))


def test_rows_that_share_a_dict_made_on_first_use_still_share_it(tmp_path):
    source = """
        _PROGRESS = None

        def progress():
            global _PROGRESS
            if _PROGRESS is None:
                _PROGRESS = {"steps": 0}
            return _PROGRESS

        class Env(FiveSteps):
            def begin(self):
                self.progress = progress()
                return self.progress["steps"]

            def pay(self):
                self.progress["steps"] += 1
                return self.progress["steps"]
    """
    assert_resumes_exactly(with_env(tmp_path, source))


def test_a_counter_on_the_class_resumes_exactly(tmp_path):
    assert_resumes_exactly(with_env(tmp_path, COUNTS_ON_THE_CLASS))


def test_a_counter_on_the_class_stops_a_resume_with_other_workers(tmp_path):
    project = with_env(tmp_path, COUNTS_ON_THE_CLASS)
    project.kill(SCRIPT, UPDATE, num_workers=2)
    message = project.stop(SCRIPT, num_workers=0)
    assert "num_workers" in message
    assert WAY_ON in message


def test_a_counter_on_each_row_resumes_exactly_with_other_workers(tmp_path):
    project = with_env(tmp_path, COUNTS_ON_THE_CLASS.replace("Env.episodes", "self.episodes"))
    project.kill(SCRIPT, UPDATE, num_workers=1)
    project.run(SCRIPT)
    project.run("job('task:Env', 'whole', steps=120)")
    assert project.last_line() == project.last_line("whole")
    assert project.result()["exact"] is True


@pytest.mark.parametrize(
    ("table", "use", "megabytes"),
    [
        (
            "np.random.default_rng(0).random(2_500_000).reshape(-1, 10)",
            "self.window = TABLE[10:20]",
            20,
        ),
        ("None", "TABLE = np.arange(2.5e6) if TABLE is None else TABLE", 20),
        ("np.arange(2.5e6)", "self.table = TABLE", 20),
        ("[{'a': float(i), 'b': [i, i]} for i in range(20_000)]", "self.a = TABLE[3]['a']", 0.8),
    ],
    ids=["a_window_on_it", "made_on_first_use", "held_by_each_row", "a_list_of_dicts"],
)
def test_a_table_that_never_changes_is_stored_at_most_once(tmp_path, table, use, megabytes):
    source = f"""
        TABLE = {table}

        class Env(FiveSteps):
            def begin(self):
                global TABLE
                {use}
                return 0
    """
    with_env(tmp_path, source).run(SCRIPT, steps=8, num_envs=4)
    paths = sorted(tmp_path.glob("run/*/step-*.zip"))
    assert paths
    for path in paths:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        assert size < 1.25e6 * megabytes, path


@pytest.mark.parametrize(
    "draw",
    [
        "tf.random.uniform([2])",
        "tf.random.get_global_generator().normal([2])",
        "keras.random.normal([2])",
    ],
)
def test_an_agent_that_draws_from_a_global_generator_resumes_exactly(tmp_path, draw):
    script = f"""
        import keras
        import tensorflow as tf

        class Drawing(Checksums):
            def train(self, unroll, progress):
                self.add("drawn", np.asarray({draw}))
                return super().train(unroll, progress)

        job("base:FiveSteps", steps=120, agent=Drawing)
    """
    assert_resumes_exactly(Project(tmp_path), script)


def test_the_folder_is_synced_after_each_checkpoint_gets_its_name(tmp_path):
    script = """
        value, fsync = [], os.fsync

        def noting(file):
            fsync(file)
            descriptor, folder = file if isinstance(file, int) else file.fileno(), "run/checkpoints"
            if os.path.exists(folder) and os.path.samestat(os.fstat(descriptor), os.stat(folder)):
                value.append(max((x for x in os.listdir(folder) if x.endswith(".zip")), default=""))

        os.fsync = noting
        job("base:FiveSteps")
    """
    newest_when_synced = Project(tmp_path).run(script).value
    kept = {path.name for path in tmp_path.glob("run/checkpoints/*")}
    assert len(kept) == 3
    assert kept <= set(newest_when_synced)


def assert_goes_on_inexactly(project, script):
    project.run(script, steps=40)
    assert project.result()["exact"] is True
    project.run(script, steps=80)
    assert project.result()["env_steps"] >= 80
    assert project.result()["exact"] is False


def test_a_pool_that_cannot_save_goes_on_inexactly(tmp_path):
    source = """
        def Env():
            return gym.vector.AsyncVectorEnv([FiveSteps] * 2, context="fork")
    """
    assert_goes_on_inexactly(with_env(tmp_path, source), SCRIPT)


def test_a_simulator_that_does_not_repeat_goes_on_inexactly(tmp_path):
    source = """
        import threading

        class Env(FiveSteps):
            def __init__(self):
                self.engine = threading.Lock()

            def pay(self):
                return int.from_bytes(os.urandom(3))
    """
    script = "job('task:Env', unroll_length=7)"  # So that it ends within an episode.
    assert_goes_on_inexactly(with_env(tmp_path, source), script)


def test_a_run_without_its_replay_goes_on_inexactly(tmp_path):
    script = """
        from drivetrain import DQNAgent, Mlp

        agent = partial(DQNAgent, torso=Mlp((4,)), replay_capacity=2000, jit_compile=False)
        job("base:FiveSteps", agent=agent, checkpoint_replay=False)
    """
    assert_goes_on_inexactly(Project(tmp_path), script)


def test_a_run_of_an_older_format_goes_on_inexactly(tmp_path):
    shutil.copytree(
        Path(__file__).parents[1] / "released/runs_8e8ff2e/dqn_python", tmp_path / "run"
    )
    project = Project(tmp_path)
    arguments = "train", "run/operative_config.gin", "--root_dir=run", "--steps=120"
    assert project.command(*arguments).value == 0
    assert project.result()["env_steps"] >= 120
    assert project.result()["exact"] is False


def test_reading_a_dated_table_and_keeping_a_row_of_it_resumes_exactly(tmp_path):
    source = """
        import pandas as pd

        class Env(FiveSteps):
            def __init__(self):
                days = pd.date_range("2020-01-01", periods=9)
                self.prices = pd.DataFrame({"price": np.arange(9.0), "name": "a"}, index=days)

            def pay(self):
                self.row, self.window = self.prices.iloc[self.t], self.prices.iloc[: self.t]
                return self.row["price"]
    """
    assert_resumes_exactly(with_env(tmp_path, source))
