"""Collecting from batches that never step row by row. Boundaries do not count as steps."""

import functools
from typing import Any

from ..case import NOISY_REPEATS, Case, Run
from ..peers import GYMNAX
from .batches import collecting

ENV = "CartPole-v1"
WORK = "CartPoles, 64x64 tanh policy, stored"


def tf_driver(rows: int, jit_compile: bool, length: int) -> Run:
    import keras
    import numpy as np

    from drivetrain.drivers.tf_driver import TFDriver
    from drivetrain.environments import suite_tf
    from drivetrain.policies.tf_keras_policy import TFKerasPolicy

    keras.utils.set_random_seed(0)
    env = suite_tf.load(ENV, batch_size=rows, seed=0)
    model = keras.Sequential(
        [
            keras.Input((4,)),
            keras.layers.Dense(64, "tanh"),
            keras.layers.Dense(64, "tanh"),
            keras.layers.Dense(2, kernel_initializer=keras.initializers.Orthogonal(gain=0.01)),
        ]
    )
    policy = TFKerasPolicy(env.time_step_spec(), env.action_spec(), model, seed=0)
    driver = TFDriver(env, policy, [], jit_compile=jit_compile)
    time_step = env.reset()

    def run() -> int:
        nonlocal time_step
        unroll, time_step, _ = driver.unroll(time_step, (), length)
        return int(np.count_nonzero(unroll.trajectory.step_type.numpy() != 2))

    return run


def numpy_cartpole(rows: int, length: int) -> Run:
    import gymnasium

    from drivetrain.environments import suite_gymnasium

    env = gymnasium.make_vec(ENV, rows, vectorization_mode="vector_entry_point")
    return collecting(suite_gymnasium.wrap(env), length)


def gymnax_scan(rows: int, length: int) -> Run:
    """One jitted scan, storing what an `Unroll` does. It resets within a step, so all are real."""
    import gymnax
    import jax
    import jax.numpy as jnp

    env, settings = gymnax.make(ENV)
    key, reset_key, *layer_keys = jax.random.split(jax.random.key(0), 5)
    glorot, small = jax.nn.initializers.glorot_uniform(), jax.nn.initializers.orthogonal(0.01)
    layers = zip((glorot, glorot, small), layer_keys, ((4, 64), (64, 64), (64, 2)), strict=True)
    weights = [(draw(own, shape), jnp.zeros(shape[1])) for draw, own, shape in layers]

    @jax.jit
    def unroll(weights: Any, carry: Any) -> Any:
        def step(carry: Any, _: None) -> Any:
            key, observation, state = carry
            key, action_key, env_key = jax.random.split(key, 3)
            hidden = observation
            for kernel, bias in weights[:-1]:
                hidden = jnp.tanh(hidden @ kernel + bias)
            logits = hidden @ weights[-1][0] + weights[-1][1]
            action = jax.random.categorical(action_key, logits)
            log_p = jnp.take_along_axis(jax.nn.log_softmax(logits), action[:, None], axis=1)[:, 0]
            following, state, reward, terminated, truncated, info = jax.vmap(
                env.step, (0, 0, 0, None)
            )(jax.random.split(env_key, rows), state, action, settings)
            outcome = reward, terminated, truncated, info["final_observation"]
            return (key, following, state), (observation, action, log_p, *outcome)

        return jax.lax.scan(step, carry, length=length)

    carry = key, *jax.vmap(env.reset, (0, None))(jax.random.split(reset_key, rows), settings)

    def run() -> int:
        nonlocal carry
        carry, stored = jax.block_until_ready(unroll(weights, carry))
        return int(stored[1].size)

    return run


def enter_gymnax(case: Case, rows: int, at_least: float) -> None:
    case.contender("gymnax", GYMNAX, at_least=at_least)(functools.partial(gymnax_scan, rows))


SMALL = Case("compiled_64", f"64 compiled {WORK}", "steps", size=128, repeats=NOISY_REPEATS)
SMALL.contender("Drivetrain, XLA")(functools.partial(tf_driver, 64, True))
SMALL.contender("Drivetrain, no XLA")(functools.partial(tf_driver, 64, False))
enter_gymnax(SMALL, 64, at_least=0.9)

LARGE = Case("compiled_1024", f"1,024 compiled {WORK}", "steps", size=128, repeats=NOISY_REPEATS)
LARGE.contender("Drivetrain, XLA")(functools.partial(tf_driver, 1024, True))
LARGE.contender("Drivetrain, no XLA")(functools.partial(tf_driver, 1024, False))
enter_gymnax(LARGE, 1024, at_least=1.4)

NUMPY = Case(
    "collect_numpy", f"1,024 of Gymnasium's NumPy {WORK}", "steps", size=128, repeats=NOISY_REPEATS
)
NUMPY.contender("Drivetrain")(functools.partial(numpy_cartpole, 1024))
enter_gymnax(NUMPY, 1024, at_least=1)
