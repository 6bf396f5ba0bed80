"""The agents take the steps that those of 8e8ff2e took, and read the states that those saved.

That release wrote agents_8e8ff2e.zip, by running this file. It is never written again.
"""

from pathlib import Path

import gin
import keras
import numpy as np
import pytest

from drivetrain import DQNAgent, Mlp, PPOAgent, PyDriver, Recurrent, SACAgent, load
from drivetrain.jobs._run_folder import nest_file
from drivetrain.specs import nest

STORED = Path(__file__).with_name("agents_8e8ff2e.zip")


def encoder(observation):
    normalization = keras.layers.Normalization()
    normalization.adapt(np.float32([[0], [3]]) * np.ones(observation.shape[1]))
    return keras.layers.Dense(3, kernel_regularizer="l2")(normalization(observation))


TORSOS = {"actor_torso": Mlp((3,)), "critic_torso": Mlp((3,))}
REPLAY = {"learning_starts": 4, "gradient_steps": 3, "batch_size": 8, "replay_capacity": 64}
NORMALIZED = {"normalize_observations": True, "normalize_rewards": True, "share_encoder": False}
CASES = {
    "ppo": (PPOAgent, "Pendulum-v1", TORSOS | NORMALIZED | {"entropy_coefficient": 0.1}),
    "recurrent": (PPOAgent, "CartPole-v1", TORSOS | {"actor_torso": Recurrent("gru", 2, ())}),
    "dqn": (DQNAgent, "CartPole-v1", REPLAY | {"torso": Mlp((3,)), "target_update_period": 2}),
    "sac": (SACAgent, "Pendulum-v1", REPLAY | TORSOS),
}
RAW = {"normalize_observations": False, "normalize_rewards": False}
OLD_DEFAULTS = {
    "ppo": {},
    "recurrent": RAW,
    "dqn": RAW | {"huber_delta": 1},
    "sac": RAW | {"initial_temperature": 1},
}


def build(case, **settings):
    kind, name, own = CASES[case]
    env = load(name, batch_size=2, seed=0)
    settings |= own | {"encoder": encoder, "learning_rate": 0.01, "jit_compile": False}
    return env, kind(env.time_step_spec(), env.action_spec(), **settings)


@pytest.mark.parametrize("case", CASES)
def test_the_same_weights_and_data_give_the_same_steps(case):
    stored = nest_file.load(STORED)[case]
    gin.bind_parameter("drivetrain.network_rules.version", 1)
    _, agent = build(case, seed=1, **OLD_DEFAULTS[case])
    agent.set_state(stored["before"])
    assert agent.train(stored["unroll"], 0.5) == pytest.approx(stored["metrics"], 1e-3, 1e-5)
    ours = agent.get_state()

    _, warm = build(case, seed=2, optimizer="sgd", **OLD_DEFAULTS[case])
    warm.init_from(stored["after"])
    for kind in "networks", "normalizers":
        pairs = zip(nest.flatten(ours[kind]), nest.flatten(warm.get_state()[kind]), strict=True)
        for pair in pairs:
            np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4)


if __name__ == "__main__":
    written = {}
    for case in CASES:
        env, agent = build(case, seed=0)
        driver = PyDriver(env, agent.collect_policy, [])
        first, *position = driver.unroll(env.reset(), (), 12)
        agent.train(first, 0.0)
        written[case] = {"unroll": driver.unroll(*position, 12)[0], "before": agent.get_state()}
        written[case]["metrics"] = agent.train(written[case]["unroll"], 0.5)
        written[case]["after"] = agent.get_state()
    nest_file.save(STORED, written)
