import numpy as np
import pytest

from drivetrain.environments.built_in.grid_world import GridWorld
from tests.fakes import L, M

UP, RIGHT, DOWN, LEFT = range(4)
MAP = "#A.\n.é#"
OBJECTS = {"é": {"reward": 1}}


def started(layout, **arguments):
    env = GridWorld(layout, seed=0, **arguments)
    env.reset()
    return env


def test_walls_and_edges_block():
    env, places = started("A.#\n..."), []
    for action in [UP, LEFT, RIGHT, RIGHT, DOWN, DOWN, RIGHT, RIGHT, UP, LEFT]:
        ((row, column),) = np.argwhere(env.step(action).observation[..., 0])
        places.append(f"{row}{column}")
    assert " ".join(places) == "00 00 01 01 11 11 12 12 12 11"


def test_planes_are_agent_walls_and_objects_by_symbol():
    env = started("Azb#", objects={"z": {}, "b": {}})
    assert env.reset().observation[0].argmax(axis=-1).tolist() == [0, 3, 2, 1]
    assert env.step(RIGHT).observation[0, 1].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(("respawn", "rewards"), [(0, [2, 0, 0, 0]), (1, [2, 0, 0, 2])])
def test_an_object_comes_back_only_once_its_cell_is_free(respawn, rewards):
    env = started("Ao", objects={"o": {"reward": 2, "respawn_probability": respawn}})
    assert [env.step(action).reward for action in [RIGHT, RIGHT, LEFT, RIGHT]] == rewards
    env.reset()
    assert env.render() == "Ao"


def test_chances_are_as_given():
    env = started("Ao", objects={"o": {"respawn_probability": 0.2, "end_probability": 0.7}})
    ended, returned = [], []
    for _ in range(1500):
        env.reset()
        ended.append(env.step(RIGHT).is_last())
        if not ended[-1]:
            returned.append(env.step(LEFT).observation[0, 1, 2])
    assert [np.mean(ended), np.mean(returned)] == pytest.approx([0.7, 0.2], abs=0.05)


@pytest.mark.parametrize(("action", "discount"), [(RIGHT, 0), (LEFT, 1)])
def test_termination_wins_over_the_time_limit(action, discount):
    env = started("Ao", objects={"o": {"end_probability": 1}}, max_steps=2)
    assert env.step(UP).step_type == M
    step = env.step(action)
    assert (step.step_type, step.discount) == (L, discount)


def test_each_episode_draws_a_start():
    env = started("A.A", objects={})
    assert {env.reset().observation[0, :, 0].argmax() for _ in range(30)} == {0, 2}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text",
    [MAP, "#A.\r\n.é#\r\n", "#A.\r.é#", "\n\t#A.  \n    .é#\t\n \n", "#\tA\t.\n.\té\t#\n"],
)
def test_a_map_reads_the_same_however_it_is_saved(tmp_path, text, encoding):
    path = tmp_path / "map.txt"
    path.write_bytes(text.encode(encoding))
    assert GridWorld(path=path, objects=OBJECTS).render() == MAP
    assert GridWorld("\ufeff" + text, objects=OBJECTS).render() == MAP


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\tA\t#\n#\t#\t\n", ".A#\n##."),
        ("\tA\t#\r\n\t#\t#\r\n", ".A#\n.##"),
        ("A\t\t#\t\t\n\t\t\t\t\n#\t\t#\t\t\n\t\t\t\t\n", "A.#\n...\n#.#"),
    ],
)
def test_a_spreadsheets_empty_cell_is_floor(text, expected):
    assert GridWorld(text).render() == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n  A.\n  .?", r"map.txt, line 3, column 4: unknown symbol '\?'"),
        (b"A .", "line 1, column 2: unknown symbol ' '.*Write '.' for floor"),
        (b"A,.", "unknown symbol ','.*Save a spreadsheet with tabs"),
        (b"A..\n..", "line 2: this row has 2 cells, but the first has 3"),
        (b"A.\n\n..", "line 2: this row has 0 cells"),
        (b"A.\n.\xe9", "line 2, column 2: unreadable text. Save the map as UTF-8"),
        (b"", "the map is empty"),
        (b"..", "map.txt: the map has no start"),
        pytest.param(b"A" * 257, "line 1: .* at most 256 rows and columns", id="wide"),
        pytest.param(b"A\n" * 257, "line 257: .* at most 256 rows and columns", id="tall"),
        pytest.param(b"A" + b" " * 2**20, "at most 1,048,576 bytes", id="large"),
    ],
)
def test_a_bad_map_is_refused_with_its_place(tmp_path, data, message):
    path = tmp_path / "map.txt"
    path.write_bytes(data)
    with pytest.raises(ValueError, match=message):
        GridWorld(path=path)


def test_the_largest_map_is_accepted():
    assert GridWorld(("A" + "." * 255 + "\n") * 256).observation_spec().shape[:2] == (256, 256)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"layout": "A", "path": "map.txt"}, "not both"),
        ({"layout": __file__}, "Pass a file as path"),
        ({"layout": ["A."]}, "must be the map's text"),
        ({"max_steps": 0}, "max_steps must be an integer of at least 1"),
        ({"objects": ["a"]}, "objects must be a dict"),
        ({"objects": {"#": {}}}, "one visible character"),
        ({"objects": {"ab": {}}}, "one visible character"),
        ({"objects": {"a": 1}}, "must be a dict with keys"),
        ({"objects": {"a": {"rewrad": 1}}}, "must be a dict with keys"),
        ({"objects": {"a": {"reward": "1,5"}}}, r"objects\['a'\]\['reward'\] must be a number"),
        ({"objects": {"a": {"end_probability": 50}}}, "must be from 0 to 1, got 50"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        GridWorld(**arguments)
