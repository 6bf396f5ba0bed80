import keras
import numpy as np
import tensorflow as tf

from drivetrain.policies._keras.inference import LiteRtRunner


def run(program, *arguments):
    for target, argument in zip(program.inputs, arguments, strict=True):
        target[...] = argument
    program.run()
    return program.outputs[0].copy()


def test_a_program_whose_inner_sizes_depend_on_the_data():
    def sum_of_positives(inputs):
        positives = tf.boolean_mask(inputs[0][0], inputs[0][0] > 0)
        return [tf.reshape(tf.reduce_sum(tf.tile(positives, [50])), [1])]

    program = LiteRtRunner(sum_of_positives, [np.zeros((1, 4000), np.float32)], [])
    for count in (1, 4000, 7):
        assert run(program, np.arange(4000) < count) == [50 * count]


def test_threads_do_not_change_a_result(monkeypatch):
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "2")
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(128, "tanh")])
    rows = np.random.default_rng(0).normal(size=(1024, 64)).astype(np.float32)
    threaded = LiteRtRunner(lambda x: [tf.reduce_sum(model(x[0]), 1)], [rows], model.weights)
    single = threaded.portable()()
    for program in (threaded, single):
        program.load_weights(model.get_weights())
    np.testing.assert_array_equal(run(threaded, rows), run(single, rows))
    np.testing.assert_allclose(run(single, rows), np.sum(model(rows), 1), atol=1e-4)
