"""How a job joins a source of experience to an agent."""

import functools

import pytest

from benchmarks.kills import read_log
from drivetrain import CompiledCollector, PPOAgent, PyDriver, load_tf, train
from drivetrain.agents.agent import GraphAgent
from drivetrain.jobs.errors import JobError

COMPILED = functools.partial(CompiledCollector, suite=load_tf, jit_compile=False)


def job(folder, agent=PPOAgent, collector=None):
    small = functools.partial(agent, epochs=1, jit_compile=False)
    settings = {"steps": 30, "num_envs": 2, "unroll_length": 10, "eval_episodes": 1}
    train(folder, agent=small, collector=collector, **settings)
    return read_log(folder)


class Counting:
    calls = 0

    def train(self, unroll, progress):
        self.calls += 1
        return super().train(unroll, progress) | {"calls": self.calls}


class Mixed(Counting, PPOAgent):
    pass


class OverridesBoth(PPOAgent):
    def train(self, unroll, progress):
        return super().train(unroll, progress) | {"calls": 2}

    def update(self, unroll, plan):
        return super().update(unroll, plan)


def patched(*specs, **settings):
    agent = PPOAgent(*specs, **settings)
    agent.train = lambda unroll, progress: {"calls": 2}
    return agent


@pytest.mark.parametrize("agent", [Mixed, OverridesBoth, patched])
def test_an_overridden_train_runs_beside_compiled_collection(agent, tmp_path):
    assert job(tmp_path, agent, COMPILED)[-1]["calls"] == 2


def test_an_unchanged_train_is_fused_and_an_overridden_collect_is_not(tmp_path, caplog):
    class Logged(CompiledCollector):
        def collect(self):
            seen.append(super().collect())
            return seen[-1]

    seen = []
    caplog.set_level("INFO", "drivetrain")
    fused = job(tmp_path / "fused", collector=COMPILED)
    assert "one compiled call" in caplog.text
    in_turn = job(tmp_path / "in turn", collector=functools.partial(Logged, **COMPILED.keywords))
    assert len(seen) == 2
    assert in_turn[-1] == pytest.approx(fused[-1], abs=1e-4)


class Own:
    def __init__(self, env_name, load, num_envs, seed):
        self.env = load(num_envs, seed)

    def get_state(self):
        return self.env.snapshot()

    def set_state(self, state):
        self.env.restore(state)


class OwnSource(Own):
    def prepare(self, policy, observers, length):
        self.driver, self.length = PyDriver(self.env, policy, *observers), length
        self.position = self.env.reset(), ()

    def collect(self):
        unroll, *self.position = self.driver.unroll(*self.position, self.length)
        return unroll


def test_a_source_of_ones_own_gives_the_same_run(tmp_path):
    assert job(tmp_path / "source", collector=OwnSource) == job(tmp_path / "ours")


def test_an_incomplete_source_is_named(tmp_path):
    with pytest.raises(JobError, match="Own is not an ExperienceSource: it lacks prepare, collect"):
        job(tmp_path, collector=Own)


def test_an_agent_that_inherits_the_protocol_is_fused(tmp_path, caplog):
    class Declared(PPOAgent, GraphAgent):
        pass

    caplog.set_level("INFO", "drivetrain")
    job(tmp_path, Declared, COMPILED)
    assert "one compiled call" in caplog.text
