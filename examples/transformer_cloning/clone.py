"""Clones behaviour offline with a small causal transformer, on packed rows of a recording.

python examples/transformer_cloning/clone.py FOLDER

The task shows a cue and asks for it up to 15 steps later, so a policy without memory scores 0.5.
"""

import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from drivetrain import (
    ArraySpec,
    AverageReturnMetric,
    BatchedPyEnvironment,
    CueRecall,
    PolicyStep,
    PyDriver,
    PyPolicy,
    Recorder,
    Recording,
    TimeStep,
    make_attention_mask,
    masked_mean,
)
from drivetrain.specs import Array, Nest

DELAYS = range(2, 16)
ROW = 32  # The length of a packed row, which is also the most that the policy remembers.


def tasks(seed: int) -> BatchedPyEnvironment:
    """A row for each delay, so that episodes have many lengths."""
    return BatchedPyEnvironment([CueRecall(delay, seed=seed + delay) for delay in DELAYS])


class Expert(PyPolicy):
    """Keeps the cue in its state, and gives it when it is asked for."""

    def __init__(self, time_step_spec: TimeStep, action_spec: Nest) -> None:
        super().__init__(time_step_spec, action_spec, ArraySpec((), np.float32))

    def _action(self, time_step: TimeStep, policy_state: Array) -> PolicyStep:
        cue, is_due = policy_state + time_step.observation[:, 0], time_step.observation[:, 1]
        return PolicyStep((cue * is_due > 0).astype(np.int64), cue, ())


def transformer(features: int, actions: int, length: int, width: int = 64) -> keras.Model:
    """From observations `[B, T, F]`, segment ids and positions `[B, T]` to logits `[B, T, A]`."""
    layers = keras.layers
    observation = keras.Input((None, features))
    segment_ids, positions = (keras.Input((None,), dtype="int32") for _ in range(2))
    mask = make_attention_mask(segment_ids)
    x = layers.Dense(width)(observation) + layers.Embedding(length, width)(positions)
    for _ in range(2):
        y = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(1, width)(y, y, attention_mask=mask)
        y = layers.Dense(4 * width, "gelu")(layers.LayerNormalization()(x))
        x += layers.Dense(width)(y)
    logits = layers.Dense(actions)(layers.LayerNormalization()(x))
    return keras.Model([observation, segment_ids, positions], logits)


def training_step(model: keras.Model) -> Callable[..., tf.Tensor]:
    """A compiled step that takes `[B, T]` observations, actions, segment ids and positions."""
    optimizer = keras.optimizers.Adam(1e-3)

    @tf.function(jit_compile=True)
    def step(observation: Nest, action: Nest, segment_ids: Nest, positions: Nest) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = model([observation, segment_ids, positions], training=True)
            errors = tf.nn.sparse_softmax_cross_entropy_with_logits(action, logits)
            loss = masked_mean(errors, segment_ids > 0)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    return step


class TransformerPolicy(PyPolicy):
    """Its state is the episode's observations so far, which the driver clears for each episode."""

    def __init__(self, time_step_spec: TimeStep, action_spec: Nest, model: keras.Model) -> None:
        history = ArraySpec((ROW, *time_step_spec.observation.shape), np.float32)
        super().__init__(time_step_spec, action_spec, (history, ArraySpec((), np.int32)))
        self._logits = tf.function(model)

    def _action(self, time_step: TimeStep, policy_state: Nest) -> PolicyStep:
        history, time = policy_state[0].copy(), policy_state[1]
        rows = np.arange(len(time))
        history[rows, time] = time_step.observation
        positions = np.tile(np.arange(ROW, dtype=np.int32), (len(time), 1))
        segment_ids = (positions <= time[:, None]).astype(np.int32)
        logits = self._logits([history, segment_ids, positions]).numpy()[rows, time]
        return PolicyStep(logits.argmax(axis=-1), (history, time + 1), ())


def main(folder: Path, updates: int = 200) -> float:
    """Records the expert unless the folder exists, clones it, and returns the clone's score."""
    keras.utils.set_random_seed(0)
    env = tasks(seed=0)
    specs = env.time_step_spec(), env.action_spec()
    if not folder.exists():
        expert = Expert(*specs)
        with Recorder(folder, expert.trajectory_spec) as recorder:
            PyDriver(env, expert, [], [recorder], max_episodes=500).run(env.reset())

    model = transformer(features=2, actions=2, length=ROW)
    step = training_step(model)
    rows = Recording(folder).packed(ROW, batch_size=8, seed=0).repeat()
    whole = (batch for batch in rows if len(batch.segment_ids) == 8)  # XLA compiles for each size.
    for update, batch in enumerate(itertools.islice(whole, updates)):
        steps = batch.trajectory
        loss = step(steps.observation, steps.action, batch.segment_ids, batch.positions)
        if update % 50 == 0:
            print(f"update {update}: loss {float(loss):.4f}")

    env, score = tasks(seed=1000), AverageReturnMetric(buffer_size=300)
    PyDriver(env, TransformerPolicy(*specs, model), [score], max_episodes=300).run(env.reset())
    print(f"The clone answers {score.result():.0%} right.")
    return float(score.result())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
