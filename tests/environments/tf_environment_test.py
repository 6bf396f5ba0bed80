import gymnasium
import numpy as np
import pytest
import tensorflow as tf

from drivetrain._runtime.tf_noise import NoiseStream
from drivetrain.environments import suite_gymnasium, suite_tf
from drivetrain.environments.tf_classic_control import TFCartPole
from drivetrain.environments.tf_py_environment import TFPyEnvironment
from drivetrain.environments.tf_time_limit import TFTimeLimit
from drivetrain.specs import nest
from drivetrain.specs.array_spec import sample_spec_nest
from drivetrain.specs.conform import SpecError
from tests.fakes import F, L, M, assert_same, lasting

NAMES = "CartPole-v1", "Pendulum-v1"


def physical_state(name, observation):
    if name == "CartPole-v1":
        return observation.astype(float)
    return np.array([np.arctan2(observation[1], observation[0]), observation[2]], float)


@pytest.mark.parametrize("name", NAMES)
def test_every_step_matches_gymnasium(name):
    rows, generator = 4, np.random.default_rng(0)
    env = suite_tf.load(name, batch_size=rows, seed=0)
    twins = [gymnasium.make(name) for _ in range(rows)]
    step, now, ends = tf.function(env.step, autograph=False), nest.copy(env.reset()), 0
    for _ in range(520):
        action = sample_spec_nest(env.action_spec(), generator, (rows,))
        if name == "CartPole-v1":  # Row 0 balances to the time limit; row 1 drifts off the track.
            action[:2] = now.observation[:2] @ [0.1, 0.5, 10, 2] > [0, 1]
        else:
            action *= 1.5  # Beyond the bounds too.
        after = nest.copy(step(action))
        for row, twin in enumerate(twins):
            got = after.step_type[row], after.reward[row], after.discount[row]
            if now.step_type[row] == L:
                assert got == (F, 0, 1)
                continue
            if now.step_type[row] == F:
                twin.reset()
            # Both systems are chaotic, so rounding must not be left to pile up.
            twin.unwrapped.state = physical_state(name, now.observation[row])
            observation, reward, terminated, truncated, _ = twin.step(action[row])
            np.testing.assert_allclose(after.observation[row], observation, atol=1e-5)
            step_type = L if terminated or truncated else M
            assert got == pytest.approx((step_type, reward, 1 - terminated), abs=1e-4)
            ends += truncated
        now = after
    assert ends


@pytest.mark.parametrize(("name", "bound"), [(NAMES[0], [0.05] * 4), (NAMES[1], [np.pi, 1])])
def test_specs_and_starts_match_gymnasium(name, bound):
    env, twin = suite_tf.load(name, batch_size=2000, seed=0), suite_gymnasium.load(name)
    assert (env.time_step_spec(), env.action_spec()) == (twin.time_step_spec(), twin.action_spec())
    starts = np.array([physical_state(name, x) for x in env.reset().observation.numpy()]) / bound
    quantiles = np.quantile(starts, [0, 0.25, 0.5, 1], axis=0).T
    np.testing.assert_allclose(quantiles, [[-1, -0.5, 0, 1]] * len(bound), atol=0.08)


def test_a_step_before_any_reset_gives_first():
    assert TFCartPole(2).step([0, 1]).step_type.numpy().tolist() == [F, F]


def test_termination_wins_a_tie_with_the_time_limit():
    def end(duration):
        env, steps = TFTimeLimit(TFCartPole(seed=0), duration), 1
        env.reset()
        while not (time_step := env.step([1])).is_last():
            steps += 1
        return steps, float(time_step.discount[0])

    fall, _ = end(100)
    assert (end(fall), end(fall - 1)) == ((fall, 0), (fall - 1, 1))


def test_state_continues_exactly_and_one_that_does_not_fit_is_refused():
    one, other = (
        suite_tf.load(NAMES[0], batch_size=2, seed=s, max_episode_steps=2) for s in (0, 1)
    )
    one.reset(), one.step([0, 1])
    other.set_state(one.get_state())
    with pytest.raises(SpecError, match="state: expected shapes"):
        other.set_state(TFCartPole(3).get_state())
    for _ in range(4):
        assert_same(other.step([1, 1]), one.step([1, 1]))


def test_noise_is_the_same_however_it_is_drawn():
    whole = NoiseStream(0, "a", 3).take(4, 5).numpy()
    for xla in (False, True):
        take = tf.function(NoiseStream(0, "a", 3).take, autograph=False, jit_compile=xla)
        assert_same(np.concatenate([take(1, 5), take(3, 5)]), whole)
    assert len(np.unique([whole, NoiseStream(0, "b", 3).take(4, 5)])) == 2 * whole.size


def test_noise_is_uniform_and_unrelated_across_steps_rows_and_seeds():
    one, other = (NoiseStream(seed, "a", 2).take(300, 300).numpy() for seed in (0, 1))
    assert 0 <= one.min() <= one.max() < 1
    neighbours = (np.roll(one, 1, axis) for axis in range(3))
    for second in (other, *neighbours):
        counts, _, _ = np.histogram2d(one.ravel(), second.ravel(), 4, [(0, 1), (0, 1)])
        np.testing.assert_allclose(counts / one.size, 1 / 16, rtol=0.06)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: suite_tf.load("Acrobot-v1"), "TFPyEnvironment runs any"),
        (lambda: TFCartPole(0), "batch_size must be"),
        (lambda: TFCartPole(2).step([0]), r"action: expected shape \(2,\)"),
        (lambda: TFCartPole(1).step([0.5]), "action: expected dtype int64"),
        (lambda: TFTimeLimit(TFPyEnvironment(lasting(2)), 1), "in TimeLimit"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize("rows", [None, 2])
def test_the_bridge_starts_where_its_environment_stands(rows):
    python = suite_gymnasium.load("CartPole-v1", batch_size=rows, seed=0)
    observation = python.reset().observation.reshape(-1, 4)
    env = TFPyEnvironment(python)
    assert (env.current_time_step().step_type.numpy() == F).all()
    np.testing.assert_array_equal(env.current_time_step().observation, observation)
    assert (env.step([0] * env.batch_size).step_type.numpy() == M).all()
