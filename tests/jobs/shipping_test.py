"""A run in a place without its simulator: `predict`, and exports in their own runtimes."""

import shutil
import subprocess
import sys
from functools import partial

import gymnasium
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from drivetrain import (
    ArraySpec,
    BoundedArraySpec,
    DQNAgent,
    KerasPolicy,
    PPOAgent,
    RandomPyPolicy,
    Recurrent,
    SACAgent,
    load_run,
    train,
)
from drivetrain.jobs._commands import cli
from drivetrain.jobs._run_folder.predictor import Predictor
from drivetrain.policies.export import export_policy
from drivetrain.specs import SpecError, nest
from drivetrain.specs.array_spec import sample_spec_nest
from drivetrain.trajectories.time_step import restart, time_step_spec
from tests.masked_environments import MaskInInfo

pytest.importorskip("tf2onnx")

VECTOR, CHOICE = BoundedArraySpec((3,), np.float32, -9, 9), BoundedArraySpec((), np.int64, 1, 4)
TORQUE = BoundedArraySpec((2,), np.float32, -2, [1, 3])
PICTURE = {"image": BoundedArraySpec((36, 36, 3), np.uint8, 0, 255), "gear": CHOICE}


def symlog_and_gelu(observation):
    features = keras.ops.sign(observation) * keras.ops.log1p(keras.ops.abs(observation))
    return keras.ops.expm1(keras.layers.Dense(8, "gelu")(features))


AGENTS = {
    "own_encoder": (partial(PPOAgent, encoder=symlog_and_gelu), VECTOR, TORQUE),
    "plain": (PPOAgent, VECTOR, {"torque": TORQUE, "gear": CHOICE}),
    "gru": (partial(PPOAgent, actor_torso=Recurrent("gru", 8)), VECTOR, TORQUE),
    "lstm": (partial(PPOAgent, actor_torso=Recurrent("lstm", 8)), VECTOR, CHOICE),
    "convolutional": (PPOAgent, PICTURE, BoundedArraySpec((2,), np.int32, 0, [2, 4])),
    "dqn": (DQNAgent, {"x": VECTOR, "action_mask": ArraySpec((4,), bool)}, CHOICE),
    "standardised_pixels": (
        partial(DQNAgent, normalize_images=True, dueling=True),
        PICTURE,
        CHOICE,
    ),
    "sac": (SACAgent, VECTOR, TORQUE),
}
ALONE = """
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules.update(dict.fromkeys(["drivetrain", "tensorflow", "keras", "onnx"]))
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession("policy.onnx")
names = [output.name for output in session.get_outputs()]
np.savez("outputs.npz", **dict(zip(names, session.run(None, dict(np.load("inputs.npz"))))))
"""


def run_onnx_alone(folder, inputs):
    np.savez(folder / "inputs.npz", **inputs)
    subprocess.run([sys.executable, "-c", ALONE], cwd=folder, check=True)
    with np.load(folder / "outputs.npz") as outputs:
        return dict(outputs)


def named(name, value):
    if isinstance(value, dict | tuple | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {f"{name}_{key}": leaf for key, leaf in items}
    return {name: value}


@pytest.mark.parametrize("kind", AGENTS)
def test_onnx_gives_the_policys_actions(tmp_path, kind):
    agent, observation_spec, action_spec = AGENTS[kind]
    policy, random = (
        agent(time_step_spec(observation_spec), action_spec, seed=0).policy,
        np.random.default_rng(1),
    )
    for weight in policy.actor.model.trainable_weights:
        weight.assign_add(random.normal(0, 0.05, weight.shape))
    export_policy(policy, tmp_path, formats=["onnx"])
    assert [path.name for path in tmp_path.iterdir()] == ["policy.onnx"]

    observation = sample_spec_nest(observation_spec, random, outer_dims=(9,))
    if kind == "dqn":
        observation["action_mask"][:, 0] = True
    state = nest.map_structure(lambda x: random.random(x.shape, "f"), policy.get_initial_state(9))
    time_step = restart(observation, batch_size=9)._replace(step_type=np.ones(9, np.int32))
    action, next_state, _ = policy.action(time_step, state)
    outputs = run_onnx_alone(tmp_path, named("observation", observation) | named("state", state))
    expected = named("action", action) | named("next_state", next_state)
    assert outputs.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(outputs[name], value, atol=1e-4, rtol=0, strict=True)


class DiffersInAGraph(keras.Layer):
    def call(self, inputs):
        return inputs if tf.executing_eagerly() else -inputs


class NotInOnnx(keras.Layer):
    def call(self, inputs):
        return tf.math.bessel_i0e(inputs)


@pytest.mark.parametrize(
    ("layer", "cause", "written"),
    [
        (DiffersInAGraph, "its action differs", []),
        (NotInOnnx, "no op for TensorFlow's BesselI0e.*Wrote saved_model", ["saved_model"]),
    ],
)
def test_an_export_that_does_not_act_as_the_policy_is_not_written(tmp_path, layer, cause, written):
    model = keras.Sequential([keras.layers.Dense(4), layer()])
    (tmp_path / "policy.onnx").write_text("of earlier weights")
    with pytest.raises(ValueError, match=rf"not convert to policy\.onnx: .*{cause}"):
        export_policy(
            KerasPolicy(time_step_spec(VECTOR), CHOICE, model),
            tmp_path,
            formats=["saved_model", "onnx"],
        )
    assert [path.name for path in tmp_path.iterdir()] == written


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    """A recurrent, masked run inside a normaliser, whose environment no process can import."""
    first, second = (tmp_path_factory.mktemp("run") / "run" for _ in range(2))
    agent = partial(PPOAgent, actor_torso=Recurrent("gru", 4), epochs=1, jit_compile=False)
    job = {"steps": 20, "num_envs": 2, "unroll_length": 16, "eval_episodes": 1}
    train(
        first, env=lambda: gymnasium.wrappers.NormalizeObservation(MaskInInfo()), agent=agent, **job
    )
    return shutil.move(first, second)


def test_a_copied_run_predicts_for_one_observation_or_a_batch(copied):
    run, masks = load_run(copied), np.eye(3, dtype=np.int8)
    actions, states = run.predict(np.ones((3, 2)), action_mask=masks)
    assert actions.tolist() == [0, 1, 2]
    action, state = run.predict([1, 1], action_mask=[False, False, True])
    assert spaces.Discrete(3).contains(action)
    assert action == 2
    np.testing.assert_allclose(nest.flatten(state)[0], nest.flatten(states)[0][0], atol=1e-6)
    _, later = run.predict([1, 1], state, action_mask=masks[2])
    assert not np.allclose(nest.flatten(later), nest.flatten(state))


@pytest.mark.parametrize(
    ("observation", "mask", "cause"),
    [
        ([1, 1], None, "Pass it as action_mask="),
        ([1, 1], [1, 1], "3 entries"),
        ([1, 1], [0, 0, 0], "at least one allowed action"),
        ([[1, 1]] * 2, [1, 1, 1], "one for each of 2 rows"),
        ([1, 1, 1], [1, 1, 1], "observation.*shape"),
        ([1, np.nan], [1, 1, 1], "observation.*finite"),
    ],
)
def test_predict_names_what_is_wrong_with_its_input(copied, observation, mask, cause):
    with pytest.raises((ValueError, SpecError), match=cause):
        load_run(copied).predict(observation, action_mask=mask)


def test_predict_takes_lists_for_tuples_and_refuses_an_impossible_category():
    spec = time_step_spec((VECTOR, CHOICE))
    predict = Predictor(RandomPyPolicy(spec, CHOICE, seed=0), takes_mask=False)
    assert predict([[0, 0, 0], 4], None, None)[1] is None
    with pytest.raises(SpecError, match="from 1 to 4"):
        predict([[0, 0, 0], 5], None, None)


def test_a_copied_run_exports_with_its_mask_as_an_input(copied, capsys):
    assert cli.run(["export", str(copied), "--format=pdf", "--statistics=omit"]) == 1
    assert "saved_model,tflite,onnx" in capsys.readouterr().err
    assert cli.run(["export", str(copied), "--format=onnx,tflite", "--statistics=include"]) == 0
    assert {path.name for path in (copied / "export").iterdir()} == {"policy.onnx", "policy.tflite"}
    inputs = {"observation": np.ones((3, 2), "f"), "action_mask": np.eye(3, dtype=bool)}
    outputs = run_onnx_alone(copied / "export", inputs | {"state_0": np.zeros((3, 4), "f")})
    assert outputs["action"].tolist() == [0, 1, 2]
