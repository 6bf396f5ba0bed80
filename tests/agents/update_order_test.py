"""Without XLA, ops run on several threads, so only the optimised graph's edges order them."""

import collections
import functools

import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from drivetrain import DQNAgent, IQLAgent, PPOAgent, SACAgent, load
from drivetrain.agents.off_policy import OffPolicyAgent
from tests.fakes import unroll

WRITES = {"AssignVariableOp", "AssignAddVariableOp", "ResourceApplyAdam"}
OFF_POLICY = {"hidden_sizes": (4,), "batch_size": 4}
ONLINE = OFF_POLICY | {"learning_starts": 1}


def optimised_graphs(work):
    context.enable_run_metadata()
    try:
        work()
        return [x.post_optimization_graph for x in context.export_run_metadata().function_graphs]
    finally:
        context.disable_run_metadata()


def accesses_in_any_order(graph):
    """Whether each pair of a write and another access to its variable may run in either order."""
    nodes = {node.name: node for node in graph.node}

    def node_of(reference):
        return nodes[reference.lstrip("^").partition(":")[0]]

    @functools.cache
    def ancestors(name):
        parents = [x for x in map(node_of, nodes[name].input) if x.op != "NextIteration"]
        return frozenset().union(*({x.name} | ancestors(x.name) for x in parents))

    by_variable = collections.defaultdict(list)
    for node in graph.node:
        ancestors(node.name)
        if node.op in {"ReadVariableOp", *WRITES}:
            handle = node_of(node.input[0])
            while handle.op in ("Identity", "Switch", "Merge", "Enter"):
                handle = node_of(handle.input[0])
            by_variable[handle.name].append(node)
    return {
        (x.name, y.name): x.name not in ancestors(y.name) and y.name not in ancestors(x.name)
        for accesses in by_variable.values()
        for x in accesses
        for y in accesses
        if y.op in WRITES and x.name != y.name and ("/body/" in x.name) == ("/body/" in y.name)
    }


@pytest.mark.parametrize(
    ("make", "task", "settings"),
    [
        (IQLAgent, "Pendulum-v1", OFF_POLICY),
        (SACAgent, "Pendulum-v1", ONLINE),
        (DQNAgent, "CartPole-v1", ONLINE),
        (PPOAgent, "CartPole-v1", {"epochs": 1}),
    ],
)
def test_every_read_of_a_variable_is_ordered_against_its_updates(make, task, settings):
    tf.config.optimizer.set_experimental_options({"dependency_optimization": True})
    env = load(task, batch_size=2, seed=0)
    agent = make(env.time_step_spec(), env.action_spec(), seed=0, jit_compile=False, **settings)
    steps = unroll(env, agent.collect_policy, 4)
    train = OffPolicyAgent.train if make is IQLAgent else make.train
    graphs = optimised_graphs(lambda: train(agent, steps, 0.0))
    pairs = {x: y for graph in graphs for x, y in accesses_in_any_order(graph).items()}
    assert len(pairs) > 10
    assert [pair for pair, is_open in pairs.items() if is_open] == []
