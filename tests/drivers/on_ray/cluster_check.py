"""A cluster of two nodes on loopback, joined by its address, loses a node."""

import os

import pytest
import ray
from ray.cluster_utils import Cluster

from drivetrain.drivers.ray_driver import RayBatch, RayDriver
from drivetrain.observers.py_metrics import EnvironmentSteps
from tests.drivers.on_ray.rows import fragile, reporting
from tests.fakes import F, L, M


@pytest.fixture
def cluster():
    notice_soon = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
    head = {"num_cpus": 2, "include_dashboard": False, "_system_config": notice_soon}
    cluster = Cluster(True, head_node_args=head)
    yield cluster
    cluster.shutdown()


def test_the_rows_of_a_lost_node_move_to_the_other(cluster, tmp_path):
    head, second = cluster.head_node, cluster.add_node(num_cpus=2)
    cluster.wait_for_nodes()
    pids = {node: node.all_processes["raylet"][0].process.pid for node in (head, second)}
    steps = EnvironmentSteps()
    with RayBatch(fragile(tmp_path), 4, address=cluster.address) as env:
        driver = RayDriver(env, reporting(os.getppid), [steps])
        before, *position = driver.unroll(env.reset(), (), 1)
        places = before.trajectory.policy_info[:, 0]
        assert sorted(places) == sorted([*pids.values()] * 2)

        cluster.remove_node(second, allow_graceful=False)
        with pytest.warns(UserWarning, match="was lost"):
            after, *_ = driver.unroll(*position, 3)

    lost = places == pids[second]
    assert env.restarts in (1, 2)  # Ray may try the dead node again before it has noticed.
    assert (after.trajectory.policy_info == pids[head]).all()
    assert after.next_time_step.step_type[~lost].tolist() == [[L, F, M], [M, L, F]]
    assert after.next_time_step.step_type[lost].tolist() == [[L, F, M]] * 2
    assert after.next_time_step.observation[lost].tolist() == [[1, 0, 1]] * 2
    assert after.trajectory.discount[lost, 0].tolist() == [1, 1]
    assert steps.result() == 4 + 8
    assert not ray.is_initialized()
