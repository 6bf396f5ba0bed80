"""Kinds of state that users' environments carry across episodes, and the places that hold them.

A kind is source text, so that `modules` writes an environment as a user would, with real
attributes and globals. In that text, `X` stands for the place.
"""

import re
import textwrap
from typing import NamedTuple


class Kind(NamedTuple):
    """How to make a value, how to change it, and a number that shows how far it has come."""

    make: str
    change: str
    read: str = "X"


PARTS = '''
import array
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import heapq
import io
import itertools
import pathlib
import functools
import queue
import random
import re
import threading
import types
import uuid
import zoneinfo

import pandas as pd
import scipy.sparse
import scipy.stats

Point = collections.namedtuple("Point", "x y")
Phase = enum.Enum("Phase", [f"P{number}" for number in range(40)])
DAY = datetime.timedelta(days=1)


@dataclasses.dataclass
class Account:
    balance: float = 0.0
    trades: list = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Level:
    number: int = 0


class Slotted:
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0


class Node:
    def __init__(self, parent=None):
        self.parent, self.children = parent, []
        self.depth = parent.depth + 1 if parent else 0

    def grow(self):
        self.children.append(Node(self))
        return self.children[-1]


class Tally(dict):
    """A dict with an attribute."""

    total = 0


class Guarded:
    """A counter beside something that cannot be saved."""

    def __init__(self):
        self.lock, self.count = threading.Lock(), 0


def counting():
    count = 0
    while True:
        count += 1
        yield count


def make_counter():
    count = 0

    def counter(step):
        nonlocal count
        count += step
        return count

    return counter


def constant(value):
    return lambda: value


def with_view():
    whole = np.zeros(6)
    return {"whole": whole, "part": whole[2:4]}


def twice(value):
    return [value, value]
'''

SAVED = {
    "int": Kind("0", "X += 1"),
    "huge_int": Kind("2**70", "X += 1", "X % 1000"),
    "float": Kind("0.5", "X *= 1.25"),
    "numpy_scalar": Kind("np.float32(0)", "X += np.float32(1)"),
    "text": Kind("''", "X += 'é'", "len(X)"),
    "bytes": Kind("b''", "X += b'\\0'", "len(X)"),
    "none_then_number": Kind("None", "X = (X or 0) + 1"),
    "tuple": Kind("()", "X += (1,)", "len(X)"),
    "list": Kind("[]", "X.append(len(X))", "sum(X)"),
    "nested": Kind("{'a': [{'b': 0}]}", "X['a'][0]['b'] += 1", "X['a'][0]['b']"),
    "tuple_keys": Kind("{}", "X[len(X), 'left'] = 1.5", "len(X)"),
    "shrinking_dict": Kind("dict.fromkeys(range(99))", "X.popitem()", "len(X)"),
    "ordered_dict": Kind(
        "collections.OrderedDict.fromkeys(range(99))",
        "X.move_to_end(next(iter(X)))",
        "next(iter(X))",
    ),
    "defaultdict": Kind("collections.defaultdict(list)", "X[0].append(1)", "len(X[0])"),
    "counter": Kind("collections.Counter()", "X.update('aab')", "X['a'] + X['z']"),
    "deque": Kind("collections.deque([0], maxlen=3)", "X.append(X[-1] + 1)", "sum(X)"),
    "heap": Kind("[]", "heapq.heappush(X, (-len(X), 'job'))", "X[0][0]"),
    "set": Kind("set()", "X.add(len(X))", "sum(X)"),
    "frozenset": Kind("frozenset()", "X |= {len(X)}", "sum(X)"),
    "namedtuple": Kind("Point(0, 0)", "X = X._replace(x=X.x + 1)", "X.x"),
    "dataclass": Kind("Account()", "X.trades.append(1); X.balance += len(X.trades)", "X.balance"),
    "frozen_dataclass": Kind("Level()", "X = Level(X.number + 1)", "X.number"),
    "slots": Kind("Slotted()", "X.count += 1", "X.count"),
    "namespace": Kind("types.SimpleNamespace(count=0)", "X.count += 1", "X.count"),
    "enum": Kind("Phase.P0", "X = Phase(X.value % 40 + 1)", "X.value"),
    "tree": Kind("Node()", "X = X.grow()", "X.depth + len(X.parent.children)"),
    "array": Kind("np.zeros(3)", "X[1] += 1", "X.sum()"),
    "growing_array": Kind("np.zeros(0)", "X = np.append(X, 1)", "X.sum()"),
    "numpy_generator": Kind("np.random.default_rng(1)", "X.random()", "X.random()"),
    "philox": Kind("np.random.Generator(np.random.Philox(1))", "X.random()", "X.random()"),
    "random_state": Kind("np.random.RandomState(1)", "X.randn()", "X.rand()"),
    "python_generator": Kind("random.Random(1)", "X.gauss(0, 1)", "X.random()"),
    "date": Kind("datetime.date(2020, 1, 1)", "X += DAY", "X.toordinal() % 1000"),
    "decimal": Kind("decimal.Decimal('0.10')", "X += decimal.Decimal('0.01')"),
    "fraction": Kind("fractions.Fraction(1, 3)", "X += fractions.Fraction(1, 7)"),
    "complex": Kind("0j", "X += 1 + 2j", "X.imag"),
    "path": Kind("pathlib.Path('levels')", "X /= 'next'", "len(X.parts)"),
    "bytearray": Kind("bytearray(2)", "X[0] += 1", "X[0]"),
    "timestamp": Kind("pd.Timestamp('2020-01-01')", "X += pd.Timedelta(days=1)", "X.dayofyear"),
    "absent": Kind("{'absent': 3}", "X = {'absent': X['absent'] + 1}", "X['absent']"),
    "nested_defaultdict": Kind(
        "collections.defaultdict(lambda: collections.defaultdict(lambda: 0))",
        "X['start'][len(X['start'])] += 1; X[len(X)]['left'] += 1",
        "len(X) + len(X['start'])",
    ),
}
"""The kinds that resume exactly."""

OTHERS = {
    "datetime_with_offset": Kind(
        "datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=2)))",
        "X += DAY",
        "X.day + X.utcoffset().seconds",
    ),
    "datetime_with_zone": Kind(
        "datetime.datetime(2020, 1, 1, tzinfo=zoneinfo.ZoneInfo('Europe/Paris'))",
        "X += 9 * DAY",
        "X.toordinal() % 1000 + X.utcoffset().seconds",
    ),
    "timedelta": Kind("datetime.timedelta()", "X += DAY", "X.days"),
    "datetime64": Kind("np.datetime64('2020-01-01')", "X += 1", "X.astype(int)"),
    "uuid": Kind("uuid.UUID(int=0)", "X = uuid.UUID(int=X.int + 1)", "X.int"),
    "range": Kind("range(0)", "X = range(len(X) + 1)", "len(X)"),
    "slice": Kind("slice(0, 1)", "X = slice(0, X.stop + 1)", "X.stop"),
    "pattern": Kind("re.compile('a')", "X = re.compile(X.pattern + 'a')", "len(X.pattern)"),
    "dict_subclass": Kind("Tally()", "X.total += 1", "X.total"),
    "chain_map": Kind("collections.ChainMap()", "X = X.new_child()", "len(X.maps)"),
    "one_list_twice": Kind("twice([])", "X[0].append(1)", "len(X[1])"),
    "array_view": Kind("with_view()", "X['part'] += 1", "X['whole'].sum()"),
    "new_array_view": Kind(
        "with_view()", "X['part'] += 1; X['part'] = X['whole'][1:3]", "X['whole'].sum()"
    ),
    "structured_array": Kind("np.zeros(2, [('a', 'i4'), ('b', 'f8')])", "X['a'] += 1", "X[0][0]"),
    "masked_array": Kind(
        "np.ma.array(np.ones(99), mask=False)", "X[X.count() - 1] = np.ma.masked", "X.sum()"
    ),
    "object_array": Kind("np.array([{'n': 0}, None])", "X[0]['n'] += 1", "X[0]['n']"),
    "array_module": Kind("array.array('i', [0])", "X[0] += 1", "X[0]"),
    "memoryview": Kind("memoryview(bytearray(2))", "X[0] += 1", "X[0]"),
    "sparse_matrix": Kind("scipy.sparse.csr_array(np.eye(2))", "X.data += 1", "X.sum()"),
    "spawning_generator": Kind("np.random.default_rng(1)", "pass", "X.spawn(1)[0].random()"),
    "seed_sequence": Kind("np.random.SeedSequence(1)", "X.spawn(1)", "X.n_children_spawned"),
    "bit_generator": Kind("np.random.PCG64(1)", "pass", "X.random_raw() % 1000"),
    "count": Kind("itertools.count()", "pass", "next(X)"),
    "cycle": Kind("itertools.cycle(range(37))", "pass", "next(X)"),
    "list_iterator": Kind("iter(list(range(999)))", "pass", "next(X)"),
    "generator_function": Kind("counting()", "pass", "next(X)"),
    "generator_expression": Kind("(2 * n for n in range(999))", "pass", "next(X)"),
    "closure": Kind("make_counter()", "X(1)", "X(0)"),
    "new_closure": Kind("constant(0)", "X = constant(X() + 1)", "X()"),
    "new_lambda": Kind("lambda: 0", "X = lambda n=X() + 1: n", "X()"),
    "new_partial": Kind("partial(abs, 0)", "X = partial(abs, X() + 1)", "X()"),
    "bound_method": Kind("itertools.count().__next__", "pass", "X()"),
    "beside_a_lock": Kind("Guarded()", "X.count += 1", "X.count"),
    "data_frame": Kind("pd.DataFrame({'a': [0.0]})", "X.loc[0, 'a'] += 1", "X['a'].sum()"),
    "new_data_frame": Kind("pd.DataFrame({'a': [0.0]})", "X = X + 1", "X['a'].sum()"),
    "series": Kind("pd.Series([0.0])", "X.iloc[0] += 1", "X.sum()"),
    "dated_row": Kind(
        "pd.Series({'a': 0.0, 'at': pd.NaT}, name=pd.Timestamp('2020-01-01'))",
        "X = X.copy(); X['a'] += 1",
        "X['a']",
    ),
    "cached_singleton": Kind("functools.cache(lambda: [])", "X().append(1)", "len(X())"),
    "queue": Kind("queue.Queue()", "X.put(1)", "X.qsize()"),
    "simple_queue": Kind("queue.SimpleQueue()", "X.put(1)", "X.qsize()"),
    "new_distribution": Kind("scipy.stats.norm(0)", "X = X.dist(X.mean() + 1)", "X.mean()"),
    "drawing_distribution": Kind(
        "scipy.stats.multivariate_normal([0.0], seed=1)", "pass", "X.rvs()"
    ),
    "string_io": Kind("io.StringIO()", "X.write('a')", "len(X.getvalue())"),
    "reading_bytes_io": Kind("io.BytesIO(bytes(range(250)))", "pass", "X.read(1)[0]"),
}
"""The kinds that resume exactly or stop."""

KINDS = SAVED | OTHERS

PLACES = {
    "attribute": "self.{}",
    "attribute_made_at_reset": "self.{}",
    "wrapper": "self.{}",
    "class": "Env.{}",
    "module": "{}",
    "other_module": "other.{}",
    "shared_by_rows": "self.shared['{}']",
}

EPISODE_STEPS = 5
SHOWN_FROM_EPISODE = 7

_TASK = """
import other
from parts import *

{module}
_SHARED = None


def shared():
    global _SHARED
    if _SHARED is None:
        _SHARED = {{}}
        {shared_by_rows}
    return _SHARED


class Env(gym.Env):
    observation_space = gym.spaces.Box(-1e9, 1e9, ({columns},))
    action_space = gym.spaces.Discrete(2)
    {class}

    def __init__(self):
        self.episodes = 0
        {engine}
        {attribute}

    def reset(self, *, seed=None, options=None):
        {globals}
        super().reset(seed=seed)
        if not self.episodes:
            {share}
            {attribute_made_at_reset}
        self.episodes, self.t = self.episodes + 1, 0
        shown = np.zeros({columns}, np.float32)
        {changes}
        self.shown = shown if self.episodes >= {shown_from} else np.zeros_like(shown)
        return self.shown.copy(), {{}}

    def step(self, action):
        self.t += 1
        return self.shown.copy(), self.np_random.random(), self.t == {steps}, False, {{}}


class Bonus(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.episodes = 0
        {wrapper}

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        shown = np.zeros({columns})
        {wrapper_changes}
        self.bonus = float(np.sin(shown).sum()) if self.episodes >= {shown_from} else 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + self.bonus, *rest


def make():
    return {made}
"""


def variable_of(kind):
    """The name under which an environment keeps it."""
    return f"kept_{kind}"


def modules(placed, engine=False, shown_from=SHOWN_FROM_EPISODE):
    """The sources, by name, of a project whose `task:make` keeps each kind in its place.

    Each reset changes them all. Nothing shows before the episode `shown_from`. From then on the
    n-th kind is the n-th observation, except that a wrapper adds its kinds to the reward.

    Args:
        placed: The name of a place for each name of a kind.
        engine: Whether the environment also holds an object that cannot be saved.
    """
    lines = {name: [] for name in (*PLACES, "changes", "wrapper_changes", "globals")}
    for column, (name, place) in enumerate(placed.items()):
        kind, variable = KINDS[name], variable_of(name)
        target = PLACES[place].format(variable)
        first = {"class": variable, "other_module": variable}
        first["shared_by_rows"] = f"_SHARED['{variable}']"
        lines[place].append(f"{first.get(place, target)} = {kind.make}")
        lines["wrapper_changes" if place == "wrapper" else "changes"] += [
            re.sub(r"\bX\b", target, text)
            for text in (kind.change, f"shown[{column}] = float({kind.read})")
        ]
        if place == "module":
            lines["globals"].append(f"global {variable}")
    lines["engine"] = ["self.engine = threading.Lock()"] * engine
    lines["share"] = ["self.shared = shared()" if lines["shared_by_rows"] else "pass"]
    values = {"columns": len(placed), "steps": EPISODE_STEPS, "shown_from": shown_from}
    values["made"] = "Bonus(Env())" if lines["wrapper"] else "Env()"

    def block(match):
        return textwrap.indent("\n".join(lines[match[2]]), match[1])

    blocks = re.sub(r"^( *)\{(\w+)\}$", r"\1@\2", _TASK, flags=re.MULTILINE).format(**values)
    task = re.sub(r"^( *)@(\w+)$", block, blocks, flags=re.MULTILINE)
    other = "\n".join(["from parts import *", *lines["other_module"]])
    return {"parts": PARTS, "other": other, "task": task}
