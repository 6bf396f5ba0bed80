"""The migration guide is true: its scripts, its import table, and each difference on both sides."""

from tests.interop.legacy_keras.libraries import OURS, THEIRS

# isort: split

import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

from drivetrain.agents.agent import Agent
from drivetrain.interop.tf_agents import to_tf_agents
from drivetrain.specs.conform import SpecError
from tests.interop.legacy_keras import collection_check, environments_check

GUIDE = (Path(__file__).parents[3] / "docs/migration.md").read_text(encoding="utf-8")
*WAYS, BEFORE, AFTER, SCRIPT, OUTPUT, OWN_AGENT = re.findall(
    r"(?ms)^```(?:py|python|output)\n(.*?)^```", GUIDE
)
ZERO = np.array(0, np.int32)
DIFFERENCES = {}


def table(heading):
    section = GUIDE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [line[2:-2].split(" | ") for line in section.splitlines() if line[:2] == "| "][1:]


@pytest.mark.parametrize("imports", [BEFORE, AFTER], ids=["before", "after"])
def test_the_script_needs_only_other_imports(imports, capsys):
    exec(imports + SCRIPT, {})
    assert capsys.readouterr().out == OUTPUT


@pytest.mark.parametrize(
    ("blocks", "leaves"),
    [
        ((0, 2), "policy/saved_model.pb"),
        ((1, 2), "policy/policy.tflite"),
        ((3, 4), "runs/cartpole"),
    ],
)
def test_the_two_ways_run_before_and_after(blocks, leaves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("".join(WAYS[index] for index in blocks).replace("20_000", "2"), {})
    assert Path(leaves).exists()


def test_the_example_of_an_own_agent():
    exec(OWN_AGENT, names := {})
    assert isinstance(names["agent"], Agent)


@pytest.mark.parametrize(("theirs", "ours"), table("Imports"))
def test_the_imports_exist(theirs, ours):
    for package, cell in ("tf_agents", theirs), ("drivetrain", ours.replace("same path", theirs)):
        for name in re.findall(r"`(\w+\.[\w.]+)`", cell):
            if not re.search("reverb|suite_atari|suite_mujoco", name):  # These need more packages.
                assert pkgutil.resolve_name(f"{package}.{name}")


def difference(topic, theirs, ours):
    """Enters an example, with what it gives or raises in each library."""
    return lambda example: DIFFERENCES.setdefault(topic, (example, theirs, ours))[0]


def collect(lib, env, policy, state=(), **budget):
    seen = []
    _, state = lib.PyDriver(env, policy, [seen.append], **budget).run(env.reset(), state)
    return seen, state


def starting(lib, **options):
    """An environment whose every time step is FIRST."""
    first = lib.ts.restart(ZERO)
    return lib.env(lambda: first, lambda _: first, **options)


@difference("State in a batch", [0, 1, 2, 3, 4], [0, 1, 2, 0, 1])
def _(lib):
    env = lib.batch([lib.lasting(2)])
    seen, _ = collect(lib, env, lib.counting(env), np.zeros(1, np.int32), max_steps=4)
    return [step.action[0] for step in seen]


@difference("State across runs", 3, 0)
def _(lib):
    env = lib.lasting(2)
    return collect(lib, env, lib.counting(env), ZERO, max_episodes=1)[1]


@difference("State `()`", tuple, np.int32)
def _(lib):
    env = lib.lasting(2)
    policy = lib.acting(env, lambda _, state: (ZERO, state, ()), policy_state_spec=lib.integer)
    return type(collect(lib, env, policy, max_steps=1)[1])


@difference("Reused arrays", [3, 3, 3], [0, 1, 2])
def _(lib):
    count = ZERO.copy()
    env = lib.env(
        lambda: lib.ts.restart(count), lambda _: lib.ts.transition(np.add(count, 1, out=count), 0.0)
    )
    return [step.observation for step in collect(lib, env, lib.idle(env), max_steps=3)[0]]


@difference("Dtypes", "float64", "float32")
def _(lib):
    env = lib.env(lambda: lib.ts.restart(np.zeros(1)), None, lib.specs.ArraySpec((1,), np.float32))
    return env.reset().observation.dtype.name


@difference("Bad values", [(3,), True], [SpecError, SpecError])
def _(lib):
    env = lib.env(lambda: lib.ts.restart(np.zeros(3, np.int32)), None)
    broken = lib.ts.transition(ZERO, 0.0)._replace(reward=np.nan)
    other = lib.env(lambda: lib.ts.restart(ZERO), lambda _: broken)
    other.reset()
    return [
        outcome(lambda: env.reset().observation.shape),
        outcome(lambda: np.isnan(other.step(ZERO).reward)),
    ]


@difference("FIRST after MID", 0, SpecError)
def _(lib):
    steps = iter([lib.ts.transition(ZERO, 0.0), lib.ts.restart(ZERO)])
    env = lib.env(lambda: lib.ts.restart(ZERO), lambda _: next(steps))
    env.reset()
    assert env.step(ZERO).is_mid()
    return env.step(ZERO).step_type


@difference("Reward on FIRST", 5, 0)
def _(lib):
    return lib.env(lambda: lib.ts.restart(ZERO)._replace(reward=5.0), None).reset().reward


@difference("Scalars", np.ndarray, np.int32)
def _(lib):
    return type(lib.lasting(1).reset().step_type)


@difference("Step after LAST", [2, False, 2], [0, True, 0])
def _(lib):
    def ending(base):
        return base.env(lambda: base.ts.restart(ZERO), lambda _: base.ts.termination(ZERO, 0.0))

    env, foreign = ending(lib), ending(THEIRS)
    env.reset()
    resets = lib.wrappers.PyEnvironmentBaseWrapper(env).should_reset(env.step(ZERO))
    seen, _ = collect(lib, foreign, lib.idle(foreign), max_episodes=1)
    return [env.step(ZERO).step_type, resets, seen[-1].next_step_type]


@difference("`get_info()`", NotImplementedError, {})
def _(lib):
    return starting(lib).get_info()


@difference("Batched infos", {}, {"k": [0, 5], "_k": [False, True]})
def _(lib):
    env = lib.batch([starting(lib, info=dict), starting(lib, info=lambda: {"k": 5})])
    env.reset()
    return {key: value.tolist() for key, value in env.get_info().items()}


@difference("No budget", ValueError, [(1, 3), ValueError])
def _(lib):
    env = lib.lasting(2)
    driver = lib.PyDriver(env, lib.idle(env), [])
    unroll, time_step, _ = driver.unroll(env.reset(), (), 3)
    return [unroll.trajectory.reward.shape, outcome(lambda: driver.run(time_step))]


@difference("Empty average", "0.0", "nan")
def _(lib):
    return str(lib.metrics.AverageReturnMetric().result())


@difference("`metric.reset()`", 2, 3)
def _(lib):
    env, metric = lib.lasting(3), lib.metrics.AverageReturnMetric()
    first, *rest = collect(lib, env, lib.idle(env), max_steps=3)[0]
    metric(first)
    metric.reset()
    for step in rest:
        metric(step)
    return metric.result()


@difference("n-step at a time limit", [5, 51], [4, 12])
def _(lib):
    window = lib.trajectory.Trajectory(
        step_type=np.int32([[0, 1, 2, 0, 1]]),
        observation=np.int32([[10, 11, 12, 50, 51]]),
        action=np.zeros((1, 5), np.int32),
        policy_info=(),
        next_step_type=np.int32([[1, 2, 0, 1, 1]]),
        reward=np.float32([[2, 4, 0, 8, 0]]),
        discount=np.ones((1, 5), np.float32),
    )
    if lib is THEIRS:
        window = to_tf_agents(window, tensors=True)
    end = lib.trajectory.to_n_step_transition(window, gamma=0.5).next_time_step
    return [float(end.reward[0]), int(end.observation[0])]


@difference("`ScriptedPyPolicy` state", [0, 1], 1)
def _(lib):
    policy = lib.scripted.ScriptedPyPolicy(None, lib.integer, [(2, 7)])
    return policy.action(lib.ts.restart(ZERO), policy.get_initial_state()).state


@difference("Its end", ValueError, 3)
def _(lib):
    policy = lib.scripted.ScriptedPyPolicy(None, lib.integer, [(2, 7)])
    return len(collect(lib, lib.lasting(2), policy, policy.get_initial_state(), max_episodes=1)[0])


@difference("Wrapper attributes", [1, 2], [1, AttributeError])
def _(lib):
    env = starting(lib)
    env.public, env._private = 1, 2
    wrapper = lib.wrappers.PyEnvironmentBaseWrapper(env)
    return [wrapper.public, outcome(lambda: wrapper._private)]


@difference("`ActionRepeat`", ValueError, 0)
def _(lib):
    return lib.wrappers.ActionRepeat(lib.lasting(2), times=1).reset().step_type


@difference("Its discount", 0.5, 0.25)
def _(lib):
    env = lib.wrappers.ActionRepeat(lib.lasting(9, discount=0.5), 2)
    env.reset()
    return env.step(ZERO).discount


@difference("`TimeLimit`", 2, [2, 2])
def _(lib):
    env = lib.wrappers.TimeLimit(lib.batch([lib.lasting(9), lib.lasting(9)]), 1)
    env.reset()
    return env.step(np.zeros(2, np.int32)).step_type.tolist()


def flattened(lib, *dtypes):
    parts = {str(i): lib.specs.BoundedArraySpec((1,), d, 0, 9) for i, d in enumerate(dtypes)}
    return lib.wrappers.FlattenObservationsWrapper(lib.env(None, None, parts)).observation_spec()


@difference("`FlattenObservationsWrapper`", ValueError, "f")
def _(lib):
    return flattened(lib, np.int32, np.float32).dtype.kind


@difference("Its bounds", False, True)
def _(lib):
    return lib.specs.is_bounded(flattened(lib, np.float32, np.float32))


@difference("`FlattenActionWrapper`", 1, 2)
def _(lib):
    env = lib.wrappers.FlattenActionWrapper(lib.lasting(9), np.float32)
    env.reset()
    return env.step(np.float32([1.9])).reward - 1


@difference("Seeds", True, False)
def _(lib):
    policy = lib.random.RandomPyPolicy(None, lib.integer, seed=0)
    return policy.action(lib.ts.restart(ZERO)).action == np.random.RandomState(0).randint(1001)


def outcome(function):
    kinds = SpecError, ValueError, AttributeError, NotImplementedError
    try:
        return function()
    except kinds as error:  # Gin raises subclasses of its own.
        return next(kind for kind in kinds if isinstance(error, kind))


@pytest.mark.parametrize("topic", DIFFERENCES)
def test_a_difference_on_both_sides(topic):
    example, theirs, ours = DIFFERENCES[topic]
    assert outcome(lambda: example(THEIRS)) == theirs
    assert outcome(lambda: example(OURS)) == ours


def test_each_documented_difference_has_an_example():
    examples = [*DIFFERENCES, *environments_check.DIFFERENCES, *collection_check.DIFFERENCES]
    assert sorted(row[0] for row in table("Deliberate differences")) == sorted(examples)
