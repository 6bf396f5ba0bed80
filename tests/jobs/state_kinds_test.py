"""Whatever an environment carries, and wherever, a killed run resumes exactly or stops."""

import random

import pytest

from tests import state_kinds
from tests.jobs.projects import Project
from tests.state_kinds import KINDS, OTHERS, PLACES, SAVED

SEED = 0
SCRIPT = "job('task:make', steps=90, unroll_length=14)"  # Four updates, and ten episodes a row.
PLACES_OF_ONE_ROW = "attribute", "attribute_made_at_reset", "wrapper"


def resume(folder, placed, engine, update=3, shown_from=state_kinds.SHOWN_FROM_EPISODE):
    """Kills a run and resumes it. Gives the message if that stopped, and checks either outcome."""
    project = Project(folder, **state_kinds.modules(placed, engine, shown_from))
    killed = project.kill(SCRIPT, update)
    before = project.files()
    resumed = project.attempt(SCRIPT)
    if resumed.stop:
        assert "allow_inexact_resume" in resumed.stop
        assert project.files() == before
        if engine and "state that it shares" in resumed.stop:
            assert set(placed.values()) - set(PLACES_OF_ONE_ROW)
            return resumed.stop
        names = [*map(state_kinds.variable_of, placed), "Env.shared"]
        named = [x for x in names if x in resumed.stop]
        assert named, resumed.stop
        warned = [x for x in killed.warnings if "get_state" in x]
        assert any(name in x for name in named for x in warned), killed.warnings
        return resumed.stop
    project.run(SCRIPT.replace("steps=", "'whole', steps="))
    line, whole = project.last_line(), project.last_line("whole")
    columns = {name: f"column_{number}" for number, name in enumerate(placed)}
    assert [name for name, column in columns.items() if line[column] != whole[column]] == []
    assert line == whole
    assert killed.warnings + resumed.warnings == []
    assert project.result()["exact"] is True
    return None


def drawn_cases():
    """Each of the other kinds alone, as one that stops would hide the rest; then mixtures."""
    rng = random.Random(SEED)
    places = list(PLACES)
    alone = [{name: rng.choice(places)} for name in OTHERS]
    mixed = [{x: rng.choice(places) for x in rng.sample(sorted(KINDS), 4)} for _ in range(4)]
    for placed in alone + mixed:
        engine, update, at_once = rng.random() < 0.4, rng.choice([2, 3]), rng.random() < 0.15
        name = "-".join(
            [f"{kind}-in-{place}" for kind, place in placed.items()] + ["engine"] * engine
        )
        shown_from = 0 if at_once else state_kinds.SHOWN_FROM_EPISODE
        yield pytest.param(placed, engine, update, shown_from, id=name)


@pytest.mark.parametrize("engine", [False, True], ids=["plain", "engine"])
@pytest.mark.parametrize("place", PLACES)
def test_everyday_kinds_resume_exactly(tmp_path, place, engine):
    placed = dict.fromkeys(SAVED, place)
    stop = resume(tmp_path, placed, engine)
    # Rows that play again one by one may not manage to change what they share in the same order.
    may_stop = engine and place not in PLACES_OF_ONE_ROW
    assert may_stop or stop is None, stop


@pytest.mark.parametrize(("placed", "engine", "update", "shown_from"), list(drawn_cases()))
def test_no_kind_differs_without_stopping(tmp_path, placed, engine, update, shown_from):
    resume(tmp_path, placed, engine, update, shown_from)


def test_every_kind_would_show_if_it_went_back_to_its_first_value(tmp_path):
    project = Project(tmp_path, **state_kinds.modules(dict.fromkeys(KINDS, "attribute"), False, 0))
    script = """
        from task import Env

        def seen(resets):
            env = Env()
            return [env.reset()[0].tolist() for _ in range(resets)][-1]

        value = seen(8), seen(8), seen(4)
    """
    carried, again, lost = project.run(script).value
    assert len(KINDS) >= 45
    assert carried == again
    assert [name for name, x, y in zip(KINDS, carried, lost, strict=True) if x == y] == []
