"""What a user's code merely reads, such as a key, stays out of a run's files and messages."""

import stat

import pytest

from tests.jobs.projects import Project

FIRST = {"SIM_KEY": "made-up-key-111", "OTHER_TOKEN": "made-up-token-222", "SLURM_JOB_ID": "70001"}
SECOND = {"SIM_KEY": "made-up-key-333", "OTHER_TOKEN": "made-up-token-444", "SLURM_JOB_ID": "70002"}

READERS = """
    from base import FiveSteps

    KEY = os.environ["SIM_KEY"]

    class Sim(FiveSteps):
        def __init__(self, key):
            self.key = key

    class Remote(FiveSteps):
        def __init__(self):
            self.key = KEY

    def capturing(key):
        return lambda: Sim(key)

    def with_default(key=KEY):
        return Sim(key)
"""

FETCHERS = """
    from base import FiveSteps

    class Remote(FiveSteps):
        headers, episodes = None, 0

        def begin(self):
            self.headers = self.headers or {"Authorization": os.environ["SIM_KEY"]}
            self.episodes += 1
            return self.episodes

    class Discreet(Remote):
        def get_state(self):
            return self.episodes, self.t, self.shown

        def set_state(self, state):
            self.episodes, self.t, self.shown = state

    class Signing(gym.Wrapper):
        def reset(self, **arguments):
            self.token = os.environ["SIM_KEY"]
            return self.env.reset(**arguments)

    class DiscreetSigning(Signing):
        def get_state(self):
            return ()

        def set_state(self, state):
            pass

    def normalized():
        return gym.wrappers.NormalizeObservation(Remote())

    def signed():
        return gym.wrappers.NormalizeObservation(Signing(FiveSteps()))

    def discreetly_signed():
        return DiscreetSigning(FiveSteps())
"""


def assert_no_secret(project, said):
    assert project.files()
    assert project.files_with("made-up-") == []
    assert "made-up-" not in said


@pytest.mark.parametrize(
    "env",
    [
        "lambda: Sim(os.environ.get('SIM_KEY'))",
        "lambda: Sim(os.environ['SIM_KEY'])",
        "lambda: Sim(os.getenv('SIM_KEY'))",
        "lambda: Sim(KEY)",
        "capturing(KEY)",
        "with_default",
        "Remote",
    ],
)
def test_a_key_that_a_script_reads_is_not_recorded_and_may_change(tmp_path, env):
    project, script = Project(tmp_path), f"{READERS}\n    job({env})"
    assert_no_secret(project, project.run(script, FIRST).said)
    assert_no_secret(project, project.run(script, SECOND, steps=80).said)
    assert project.result()["env_steps"] >= 80
    assert project.result()["exact"] is True


def test_a_key_that_a_module_reads_is_not_recorded_and_may_change(tmp_path):
    project, script = Project(tmp_path, task=READERS), "job('task:Remote')"
    assert_no_secret(project, project.run(script, FIRST).said)
    assert_no_secret(project, project.run(script, SECOND, steps=80).said)
    assert project.result()["exact"] is True


def test_a_refusal_shows_no_key(tmp_path):
    project, script = Project(tmp_path), f"{READERS}\n    job(lambda: Sim(os.environ['SIM_KEY']))"
    project.run(script, FIRST)
    message = project.stop(script, SECOND, seed=1)
    assert "seed" in message
    assert_no_secret(project, message)


@pytest.mark.parametrize("env", ["normalized", "signed"])
def test_a_key_that_is_fetched_at_reset_is_in_no_file_but_the_checkpoints(tmp_path, env):
    project = Project(tmp_path, task=FETCHERS)
    outcome = project.run(f"job('task:{env}')", FIRST)
    assert any(name.startswith("best/") for name in project.files())
    assert [x for x in project.files_with("made-up-") if not x.startswith("checkpoints/")] == []
    assert "made-up-" not in outcome.said


def test_only_their_owner_can_read_checkpoints_whatever_the_umask(tmp_path):
    Project(tmp_path, task=FETCHERS).run("os.umask(0); job('task:normalized')", FIRST)
    modes = {stat.S_IMODE(x.stat().st_mode) for x in tmp_path.glob("run/checkpoints/*")}
    assert modes == {0o600}


@pytest.mark.parametrize("env", ["Discreet", "discreetly_signed"])
def test_get_state_leaves_a_key_out_of_the_checkpoints_too(tmp_path, env):
    project, script = Project(tmp_path, task=FETCHERS), f"job('task:{env}')"
    assert_no_secret(project, project.run(script, FIRST).said)
    assert_no_secret(project, project.run(script, SECOND, steps=80).said)
    assert project.result()["exact"] is True


def test_a_key_in_state_that_is_lost_is_in_no_message(tmp_path):
    task = """
        from base import FiveSteps

        class Remote(FiveSteps):
            def __init__(self):
                self.tokens = (os.environ["SIM_KEY"] + str(n) for n in range(999))

            def begin(self):
                self.headers = {"Authorization": next(self.tokens)}
                return 0
    """
    project = Project(tmp_path, task=task)
    assert "made-up-" not in project.run("job('task:Remote')", FIRST).said
    assert "made-up-" not in project.attempt("job('task:Remote')", SECOND, steps=80).said
