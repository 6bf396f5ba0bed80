"""Agents as named parts: their state, warm starts, and losses and agents from outside."""

import ast
import importlib
from functools import partial
from pathlib import Path

import gin
import keras
import numpy as np
import pytest
import tensorflow as tf

from benchmarks import kills
from drivetrain import DQNAgent, Mlp, PPOAgent, SACAgent, load, load_run, masked_mean, train
from drivetrain.agents.keras_agent import KerasAgent
from drivetrain.agents.losses import ppo_loss
from drivetrain.agents.normalization import RunningNormalization
from drivetrain.jobs._commands import cli
from drivetrain.jobs._run_folder import checkpoints
from drivetrain.specs import nest
from tests import fakes
from tests.agents import pixels
from tests.jobs.scripted import Digest

ROOT = Path(__file__).parents[2]
TD3 = ROOT / "examples" / "td3" / "td3.py"
TINY_PPO = {"actor_torso": Mlp((4,)), "critic_torso": Mlp((4,)), "epochs": 2, "jit_compile": False}
FREE = tf.Variable(1.0, name="free")
SMALL_JOB = {"num_envs": 2, "unroll_length": 8, "eval_episodes": 2, "eval_max_episode_steps": 5}


def built(kind, name="CartPole-v1", **settings):
    env = load(name, batch_size=2, seed=0)
    return env, kind(env.time_step_spec(), env.action_spec(), **settings)


def adapted_encoder(mean):
    def encoder(observation):
        normalization = keras.layers.Normalization()
        normalization.adapt(mean + np.float32([[-1], [1]]) * np.ones(observation.shape[1]))
        return keras.layers.Dense(4)(normalization(observation))

    return encoder


@pytest.mark.parametrize(
    ("kind", "name"),
    [(PPOAgent, "CartPole-v1"), (DQNAgent, "CartPole-v1"), (SACAgent, "Pendulum-v1")],
)
def test_a_warm_start_copies_all_weights_behind_a_keras_normalization(kind, name):
    env, first = built(kind, name, encoder=adapted_encoder(3), seed=0)
    _, second = built(kind, name, encoder=adapted_encoder(-3), seed=1, optimizer="sgd")
    second.init_from(first.get_state())
    fakes.assert_same(second.get_state()["networks"], first.get_state()["networks"])
    time_step = env.reset()
    fakes.assert_same(second.policy.action(time_step), first.policy.action(time_step))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"normalize_observations": False}, r"normalizers \['rewards'\], and the agent \['obs"),
        ({"critic_torso": Mlp((5,))}, r"networks\['critic'\] has a variable of shape \(4, 5\)"),
    ],
)
def test_a_warm_start_names_the_part_that_differs_and_changes_nothing(settings, named):
    _, other = built(PPOAgent, **TINY_PPO | settings, seed=0)
    _, agent = built(PPOAgent, **TINY_PPO, seed=1)
    before = fakes.variables_of(agent)
    with pytest.raises(ValueError, match=named):
        agent.init_from(other.get_state())
    fakes.assert_same(fakes.variables_of(agent), before)


class Remembering(Digest):
    """An agent from outside whose `set_state` cannot do without its replay."""

    def __init__(self, *specs, seed):
        super().__init__(*specs, seed)
        self.rewards = np.zeros(0)

    def train(self, unroll, progress):
        self.rewards = np.append(self.rewards, unroll.trajectory.reward)
        return {"remembered": len(self.rewards)}

    def get_state(self):
        return {"own": super().get_state(), "replay": {"rewards": self.rewards}}

    def set_state(self, state):
        super().set_state(state["own"])
        self.rewards = state["replay"]["rewards"]


@pytest.mark.filterwarnings("ignore:.*(empty replay|progress stays)")
@pytest.mark.parametrize(("kept", "remembered"), [(True, 48), (False, 16)])
def test_an_outside_agent_s_replay_is_left_out_by_its_name(tmp_path, kept, remembered):
    settings = {"env": "Pendulum-v1", "agent": Remembering, "eval_interval": 16, **SMALL_JOB}
    train(tmp_path, steps=32, checkpoint_replay=kept, **settings)
    assert (checkpoints.load_newest(tmp_path)["agent"]["replay"] is not None) == kept
    assert checkpoints.load(tmp_path, "best")["agent"]["replay"] is None
    assert train(tmp_path, steps=48, checkpoint_replay=kept, **settings)["exact"] == kept
    run = load_run(tmp_path, "best", agent=Remembering)
    assert run.metrics[-1]["remembered"] == remembered
    assert len(run.agent.rewards) == 0


def test_a_loss_has_any_metrics_and_is_what_moves_the_weights():
    def critic_only(batch):
        error = masked_mean(tf.square(batch.value - batch.value_target), batch.mask)
        return error, {"steps": tf.reduce_sum(tf.cast(batch.mask, tf.int32))}

    env, agent = built(PPOAgent, **TINY_PPO, loss=critic_only, target_kl=1.0)
    before = agent.get_state()["networks"]
    metrics = agent.train(fakes.unroll(env, agent.collect_policy, 4))
    assert list(metrics) == ["loss", "steps", "gradient_steps"]
    assert metrics["steps"] == 8
    after = agent.get_state()["networks"]
    assert [name for name in after if not nest.equal(before[name], after[name])] == ["critic"]


class PredictsReward(keras.layers.Layer):
    def build(self):
        self.head = keras.layers.Dense(1, kernel_initializer="ones")

    def call(self, batch):
        loss, metrics = ppo_loss(batch)
        error = masked_mean((self.head(batch.hidden)[:, 0] - batch.reward) ** 2, batch.mask)
        return loss + error, metrics | {"reward_error": error}


def test_a_layer_as_the_loss_is_trained_and_resumed_and_the_policy_loads_without_it(tmp_path):
    def run(name, steps):
        agent = partial(PPOAgent, **TINY_PPO, loss=PredictsReward())
        settings = {"env": "Pendulum-v1", "schedule_steps": 32, "eval_interval": 16, **SMALL_JOB}
        train(tmp_path / name, agent=agent, steps=steps, **settings)

    for name, steps in ("whole", 32), ("parts", 16), ("parts", 32):
        run(name, steps)
    assert kills.differences(tmp_path / "whole", tmp_path / "parts") == []
    state = checkpoints.load_newest(tmp_path / "whole")["agent"]
    assert (state["networks"]["loss"][0] != 1).all()
    loaded = load_run(tmp_path / "whole")
    assert "reward_error" in loaded.metrics[-1]
    acting = [*state["normalizers"]["observations"], *state["networks"]["actor"]]
    fakes.assert_same(loaded.policy.actor.model.get_weights(), acting)


def test_the_seed_fixes_a_loss_s_weights_even_those_that_only_training_uses():
    class Late(keras.layers.Layer):
        def build(self):
            self.head = keras.layers.Dense(1)

        def call(self, batch, training=False):
            return tf.reduce_sum(self.head(batch.hidden)) if training else 0.0, {}

    agents = [built(PPOAgent, **TINY_PPO, loss=Late, seed=seed)[1] for seed in (0, 0, 1)]
    first, same, other = (agent.get_state()["networks"]["loss"][0] for agent in agents)
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_a_seed_that_a_loss_captures_is_saved():
    generator = keras.random.SeedGenerator(0)

    def noisy(batch):
        return ppo_loss(batch)[0], {"drawn": keras.random.normal((), seed=generator)}

    env, agent = built(PPOAgent, **TINY_PPO, loss=noisy)
    unroll, state = fakes.unroll(env, agent.collect_policy, 4), agent.get_state()
    first, second = (agent.train(unroll)["drawn"] for _ in range(2))
    agent.set_state(state)
    assert agent.train(unroll)["drawn"] == first != second


def test_a_function_s_own_weights_are_refused_unless_they_are_frozen():
    head = keras.layers.Dense(1, name="head")

    def loss(batch):
        return masked_mean(head(batch.hidden)[:, 0], batch.mask), {}

    with pytest.raises(ValueError, match="head/kernel:0, which would be neither"):
        built(PPOAgent, **TINY_PPO, loss=loss)
    head.trainable = False
    _, agent = built(PPOAgent, **TINY_PPO, loss=loss)
    assert "loss" not in agent.get_state()["networks"]


@pytest.mark.parametrize(
    ("loss", "named"),
    [
        (dict, "must be a function"),
        (lambda batch: (FREE * FREE, {}), "free:0, which would be neither"),
        (lambda batch: ppo_loss(batch)[0], "a scalar and a dict"),
        (lambda batch: (batch.value, {}), "'loss' must be a scalar"),
        (lambda batch: (ppo_loss(batch)[0], {"v": batch.value}), "'v' must be a scalar"),
    ],
)
def test_a_wrong_loss_is_refused_when_the_agent_is_built(loss, named):
    with pytest.raises((TypeError, ValueError), match=named):
        built(PPOAgent, **TINY_PPO, loss=loss)


def test_weights_that_would_not_be_saved_are_refused():
    class Bare(KerasAgent):
        train = None

    _, agent = built(Bare)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])

    def off_the_tape():
        with tf.GradientTape() as tape:
            outputs = model(tf.ones((1, 4)))
        agent.add_optimizer("all", [model], 1e-3).minimize(tape, tf.reduce_sum(outputs))

    for call, named in [
        (lambda: agent.add_optimizer("all", [model], 1e-3), "Register its network"),
        (lambda: agent.set_policy(model, 0), "Register its network"),
        (lambda: agent.add_network("late", keras.layers.Dense(2)), "no weights yet"),
        (lambda: [agent.add_network("twice", model) for _ in range(2)], "'twice' already"),
        (lambda: [agent.add_generator("twice", 0) for _ in range(2)], "'twice' already"),
        (lambda: agent.add_normalizer("late", RunningNormalization()), "no weights yet"),
        (off_the_tape, "within the tape"),
    ]:
        with pytest.raises(ValueError, match=named):
            call()


@pytest.mark.parametrize(
    "path", [*(f"agents/{x}.py" for x in ("ppo", "dqn", "sac", "bc", "iql")), TD3]
)
def test_agents_import_only_public_names(path):
    imports = [x for x in ast.walk(ast.parse((ROOT / path).read_text())) if hasattr(x, "level")]
    ours = [x for x in imports if x.level or x.module.startswith("drivetrain")]
    assert ours
    for node in ours:
        name = "." * node.level + (node.module or "")
        module = importlib.import_module(name, "drivetrain.agents")
        assert "._" not in module.__name__
        public = getattr(module, "__all__", ["losses"])
        assert [x.name for x in node.names if x.name not in (*public, "nest")] == []


def test_td3_on_images_and_vectors_overlaps_resumes_and_exports(tmp_path):
    assert len(TD3.read_text().splitlines()) < 120
    bindings = ["TD3Agent.encoder = @drivetrain.Cnn()", "TD3Agent.learning_starts = 16"]
    bindings += [f"Cnn.{x} = (3,)" for x in ("filters", "kernel_sizes", "strides", "hidden_sizes")]
    bindings += ["TD3Agent.batch_size = 8", "TD3Agent.gradient_steps = 3"]
    bindings += ["train.unroll_length = 8", "train.eval_interval = 32", "train.eval_episodes = 2"]
    flags = ["--env=tests.agents.pixels:steered_lamps", "--overlap"]
    flags += [f"--gin_param={x}" for x in (*bindings, "train.schedule_steps = 96")]
    for name, steps in ("whole", 96), ("parts", 32), ("parts", 96):
        gin.clear_config()
        where = [f"--root_dir={tmp_path / name}", f"--steps={steps}"]
        assert cli.run(["train", str(TD3.with_suffix(".gin")), *where, *flags]) == 0
    assert kills.differences(tmp_path / "whole", tmp_path / "parts") == []
    optimizers = checkpoints.load_newest(tmp_path / "whole")["agent"]["optimizers"]
    assert (optimizers["critics"][0], optimizers["actor"][0]) == (18, 9)

    gin.clear_config()
    assert cli.run(["export", str(tmp_path / "whole"), "--trust_code"]) == 0
    (folder,) = (path.parent for path in tmp_path.glob("whole/**/saved_model.pb"))
    time_step = pixels.lamps(4, continuous=True).reset()
    inputs = {f"observation_{name}": value for name, value in time_step.observation.items()}
    inputs["observation_vector"] = np.float32(inputs["observation_vector"])
    served = tf.saved_model.load(folder).signatures["serving_default"](**inputs)["action"]
    expected = load_run(tmp_path / "whole", trust_code=True).policy.action(time_step).action
    np.testing.assert_allclose(served, expected, atol=1e-5)
