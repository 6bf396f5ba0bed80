"""Random, scripted and hand-written policies, in Python and in graphs, and their wrappers."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.policies import (
    epsilon_greedy_policy,
    greedy_policy,
    py_tf_eager_policy,
    random_py_policy,
    random_tf_policy,
    scripted_py_policy,
    tf_policy,
)
from tf_agents.specs import array_spec, tensor_spec
from tf_agents.trajectories import policy_step, time_step as ts

pair = array_spec.BoundedArraySpec((2,), np.int32, -4, 4)
step = random_py_policy.RandomPyPolicy(time_step_spec=None, action_spec=pair).action(None)
print(pair.check_array(step.action), step.state, step.info)

script = [(1, np.array([4, 0], np.int32)), (0, np.array([1, 1], np.int32))]
script.append((2, np.array([-3, 2], np.int32)))
scripted = scripted_py_policy.ScriptedPyPolicy(None, pair, script)
state = scripted.get_initial_state()
for _ in range(3):
    action, state, _ = scripted.action(None, state)
    print(action)

time_step_spec = ts.time_step_spec(tensor_spec.TensorSpec((3,), tf.float32))
push = tensor_spec.BoundedTensorSpec((2,), tf.float32, minimum=-1, maximum=3)
random = random_tf_policy.RandomTFPolicy(time_step_spec, push, emit_log_probability=True)
scores = tf.constant([[0.0, 2.0, 1.0], [3.0, 0.0, 1.0]])
for time_step in (ts.restart(scores[0]), ts.restart(scores, batch_size=2)):
    action, _, info = random.action(time_step)
    print(action.shape, np.all((action >= -1) & (action <= 3)), np.round(info.log_probability, 4))


class Softmax(tf_policy.TFPolicy):
    """The observation, scaled, gives the logits. The state counts an episode's steps."""

    def __init__(self, scale):
        choice = tensor_spec.BoundedTensorSpec((), tf.int32, 0, 2)
        count = tensor_spec.TensorSpec((), tf.int32)
        super().__init__(time_step_spec, choice, count, emit_log_probability=True)
        self._scale = tf.Variable(scale)

    def _distribution(self, time_step, policy_state):
        logits = self._scale * time_step.observation
        return policy_step.PolicyStep(tfp.distributions.Categorical(logits), policy_state + 1)


class TooFar(tf_policy.TFPolicy):
    def _action(self, time_step, policy_state, seed):
        return policy_step.PolicyStep(10 * time_step.observation[:, :2] - 5, policy_state)


first, later = ts.restart(scores, 2), ts.transition(scores, tf.zeros(2))
print(TooFar(time_step_spec, push).action(first).action.numpy())
softmax = Softmax(1.0)
print(np.round(softmax.distribution(first, tf.constant([0, 0])).action.probs_parameter(), 3))
greedy = greedy_policy.GreedyPolicy(softmax)
for time_step in (first, later):
    action, state, info = greedy.action(time_step, tf.constant([5, 5]))
    print(action.numpy(), state.numpy(), info.log_probability.numpy())
greedy.update(greedy_policy.GreedyPolicy(Softmax(-3.0)), tau=0.5)
print([float(x) for x in greedy.variables()], greedy.action(first, state).action.numpy())

epsilon = tf.Variable(0.0)
exploring = epsilon_greedy_policy.EpsilonGreedyPolicy(softmax, epsilon, exploration_mask=[0, 0, 1])
act = tf.function(exploring.action)
print(act(first, state).action.numpy())
epsilon.assign(1.0)
print(act(first, state).action.numpy())

in_python = py_tf_eager_policy.PyTFEagerPolicy(greedy, use_tf_function=True)
step = in_python.action(ts.restart(scores[1].numpy()), in_python.get_initial_state(1))
print(step.action, step.action.dtype, type(in_python.action_spec).__name__)
print(policy_step.get_log_probability(policy_step.set_log_probability((), -1.5)))
