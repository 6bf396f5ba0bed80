import keras
import numpy as np
import tensorflow as tf

from drivetrain.policies.export import export_policy
from drivetrain.policies.keras_policy import KerasPolicy
from drivetrain.specs.array_spec import ArraySpec, BoundedArraySpec
from drivetrain.trajectories import time_step as ts


def test_the_folder_may_be_given_as_text(tmp_path):
    spec = ts.time_step_spec(ArraySpec((3,), np.float32))
    model = keras.Sequential([keras.layers.Dense(3, kernel_initializer="identity")])
    export_policy(KerasPolicy(spec, BoundedArraySpec((), np.int64, 0, 2), model), str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path / "saved_model"))
    chosen = loaded.signatures["serving_default"](observation=tf.eye(3)[::-1])
    assert chosen["action"].numpy().tolist() == [2, 1, 0]
    assert (tmp_path / "policy.tflite").stat().st_size
