"""Random sequences of calls, checked against a plain list for each row."""

from dataclasses import dataclass

import numpy as np
import pytest

from drivetrain.observers._unroll_recorder import UnrollRecorder
from drivetrain.replay_buffers.replay_buffer import ReplayBuffer
from drivetrain.specs import nest
from drivetrain.specs.array_spec import ArraySpec
from drivetrain.trajectories.policy_step import PolicyStep
from drivetrain.trajectories.time_step import TimeStep, time_step_spec
from drivetrain.trajectories.trajectory import Transition, from_transition
from tests.fakes import INTEGER, F, L, M, assert_same

TIME_STEP = time_step_spec(ArraySpec((), np.int64))
SPEC = from_transition(TIME_STEP, PolicyStep(INTEGER, (), INTEGER), TIME_STEP)
GAMMA, BETA = 0.5, 0.7


@dataclass
class Step:
    before: TimeStep
    after: TimeStep
    run: int  # Steps of one unbroken run share it.
    priority: float
    key: int | None = None


class Model:
    """Plays random rows, in which no observation comes twice, and remembers them in lists."""

    def __init__(self, rng, rows, capacity):
        self.rng, self.kept = rng, capacity // rows + 1
        self.serial, self.greatest = 0, 1.0
        self.frames = [[] for _ in range(rows)]  # A `Step`, or `None` for a run's last observation.
        self.now = [self.time_step(F) for _ in range(rows)]
        self.runs = [None] * rows

    def time_step(self, step_type):
        self.serial += 1
        discount = self.rng.choice([0, 1] if step_type == L else [0.5, 1])
        reward = self.rng.integers(-4, 5)
        return TimeStep(np.int32(step_type), np.float32(reward), np.float32(discount), self.serial)

    def interrupt(self, row, step_type):
        self.now[row], self.runs[row] = self.time_step(step_type), None

    def step(self, row):
        before, frames = self.now[row], self.frames[row]
        after = self.time_step(F if before.step_type == L else self.rng.choice([M, M, M, L]))
        if before.step_type == L:
            self.runs[row] = None
        else:
            if self.runs[row] is None:
                self.runs[row] = before.observation
            else:
                frames.pop()
            frames += [Step(before, after, self.runs[row], self.greatest), None]
            del frames[: -self.kept]
        self.now[row] = after
        return Transition(
            before, PolicyStep(-before.observation, (), 2 * before.observation), after
        )

    def steps(self):
        return [step for frames in self.frames for step in frames if step]

    def onwards(self, step, most):
        rest = [s for s in self.steps() if s.run == step.run]
        return rest[rest.index(step) :][:most]


def folded(steps):
    reward, weight = 0.0, 1.0
    for step in steps:
        reward += weight * step.after.reward
        weight *= GAMMA * step.after.discount
    start, end = steps[0].before, steps[-1].after
    return Transition(
        start._replace(reward=0, discount=0),
        PolicyStep(-start.observation, (), 2 * start.observation),
        end._replace(reward=reward, discount=weight / GAMMA),
    )


def rows_of(data):
    """Each entry along the first axis, as a flat list of numbers."""
    return np.stack(nest.flatten(data), axis=-1).tolist()


class Machine:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.rows = int(rng.integers(1, 4))
        self.capacity = int(rng.integers(self.rows, 12 * self.rows))
        self.alpha = [0.0, 0.5][seed % 2]
        self.model = Model(rng, self.rows, self.capacity)
        self.buffer = self.new_buffer(seed)
        self.drawn = []

    def new_buffer(self, seed):
        return ReplayBuffer(SPEC, self.capacity, priority_exponent=self.alpha, seed=seed)

    def play(self):
        for row in range(self.rows):
            if self.rng.random() < 0.1:  # A reset, or steps that the buffer never saw.
                self.model.interrupt(row, self.rng.choice([F, M]))
        return nest.stack([self.model.step(row) for row in range(self.rows)])

    def add_steps(self):
        for _ in range(self.rng.integers(1, 5)):
            batch = self.play()
            unbatched = self.rows == 1 and self.rng.random() < 0.5
            self.buffer(nest.map_structure(lambda x: x[0], batch) if unbatched else batch)

    def add_unroll(self):
        recorder = UnrollRecorder()
        for _ in range(self.rng.choice([1, 2, 5, 20])):
            recorder(self.play())
        self.buffer.add_unroll(recorder.result())

    def gather_all(self):
        expected = [nest.flatten(folded([step])) for step in self.model.steps()]
        assert len(self.buffer) == len(expected)
        assert rows_of(self.buffer.gather_all()) == expected

    def identify(self, sample, observations):
        stored = {step.before.observation: step for step in self.model.steps()}
        steps = [stored[observation] for observation in observations]
        least = min(step.priority for step in stored.values())
        weights = [(least / step.priority) ** (self.alpha * BETA) for step in steps]
        np.testing.assert_allclose(sample.weights, weights, rtol=1e-6)
        for step, key in zip(steps, sample.keys, strict=True):
            assert step.key in (None, key)
            step.key = key
        self.drawn += steps
        return steps

    def sample_transitions(self):
        if not self.model.steps():
            return
        n = int(self.rng.integers(1, 6))
        sample = self.buffer.sample_transitions(8, n_steps=n, gamma=GAMMA, importance_exponent=BETA)
        steps = self.identify(sample, sample.data.time_step.observation)
        expected = [nest.flatten(folded(self.model.onwards(step, n))) for step in steps]
        assert rows_of(sample.data) == expected

    def sample_sequences(self):
        length = int(self.rng.integers(1, 6))
        if all(len(self.model.onwards(step, length)) < length for step in self.model.steps()):
            with pytest.raises(ValueError, match=r"is empty|in a row within one episode"):
                self.buffer.sample_sequences(4, length)
            return
        sample = self.buffer.sample_sequences(4, length, importance_exponent=BETA)
        steps = self.identify(sample, sample.data.time_step.observation[:, 0])
        windows = [self.model.onwards(step, length) for step in steps]
        assert rows_of(sample.data) == [[nest.flatten(folded([s])) for s in w] for w in windows]

    def update_priorities(self):
        steps = self.drawn[-30:]  # Many are repeated, and many overwritten by now.
        priorities = self.rng.uniform(0.1, 9, len(steps))
        self.buffer.update_priorities([step.key for step in steps], priorities)
        stored = self.model.steps()
        for step, priority in zip(steps, priorities, strict=True):
            if step in stored:
                step.priority, self.model.greatest = priority, max(priority, self.model.greatest)

    def save_and_restore(self):
        original, self.buffer = self.buffer, self.new_buffer(None)
        self.buffer.set_state(original.get_state())
        if self.model.steps():
            assert_same(self.buffer.sample_transitions(8), original.sample_transitions(8))


@pytest.mark.parametrize("seed", range(40))
def test_replay_agrees_with_lists(seed):
    machine = Machine(seed)
    rules = [
        machine.add_steps,
        machine.add_unroll,
        machine.gather_all,
        machine.sample_transitions,
        machine.sample_sequences,
        machine.update_priorities,
        machine.save_and_restore,
    ]
    for rule in machine.rng.choice(rules, 100):
        rule()
    machine.gather_all()
