"""Runs the checks in `on_ray/`, which start Ray, in a process that can reach only loopback."""

import ipaddress
import json
import socket
import subprocess
import sys

import pytest

from drivetrain import configs
from drivetrain.drivers.ray_driver import RayBatch, RayDriver
from drivetrain.jobs.errors import JobError
from drivetrain.jobs.ray_collector import RayCollector
from tests import guard
from tests.fakes import batch_lasting, zero_policy


@pytest.fixture(scope="module")
def guarded():
    return guard.guarded_python("ray")


def test_the_guard_hides_this_machines_servers_and_keeps_the_exit_status(guarded):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        assert subprocess.run([sys.executable, "-c", connect]).returncode == 0
        inside = guarded("-c", connect)
    assert inside.returncode == 1
    assert "ConnectionRefusedError" in inside.stderr


def test_the_guard_gives_ray_a_bootstrap_file_and_no_statistics(guarded):
    show = "import os; print(*os.listdir(os.environ['HOME']), os.getenv('RAY_USAGE_STATS_ENABLED'))"
    assert guarded("-c", show).stdout == "ray_bootstrap_config.yaml 0\n"


def test_on_real_ray(guarded):
    guard.run_checks(guarded, "tests/drivers/on_ray")


@pytest.fixture(scope="module")
def unaided(guarded, tmp_path_factory):
    """A program that has the guard's namespace, but neither its variables nor its HOME."""
    home = tmp_path_factory.mktemp("home")
    result = guarded("-m", "tests.drivers.on_ray.unaided", home)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1]) | {"home": home, "stderr": result.stderr}


def test_a_local_ray_listens_on_loopback_and_behind_a_private_token(unaided):
    hosts = [ipaddress.ip_address(x.removeprefix("::ffff:")) for x in unaided["listening"]]
    assert len(hosts) >= 4
    assert all(host.is_loopback for host in hosts), hosts
    assert unaided["raylet"]["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert unaided["has_authentication"]
    assert (unaided["home"] / ".ray" / "auth_token").stat().st_mode & 0o077 == 0


def test_a_local_ray_runs_nothing_that_would_ask_for_metadata(unaided):
    assert unaided["prevented"] == []
    assert unaided["raylet"]["RAY_USAGE_STATS_ENABLED"] == "0"


@pytest.mark.parametrize("process", ["learner", "actor"])
def test_environments_see_the_users_own_variables(unaided, process):
    seen = unaided[process]
    assert seen["HOME"] == str(unaided["home"])
    assert not {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_USAGE_STATS_ENABLED"} & set(seen)


def test_an_actor_lets_gpu_memory_grow(unaided):
    assert unaided["actor"]["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


def test_a_batch_that_is_left_open_ends_quietly(unaided):
    assert "Traceback" not in unaided["stderr"]


@pytest.fixture
def without_ray(monkeypatch):
    """Makes importing Ray fail, so that the test cannot start it."""
    monkeypatch.setitem(sys.modules, "ray", None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_actors": 0}, "num_actors must be an integer of at least 1, got 0"),
        ({"num_actors": 5}, "at most the 4 rows, got 5"),
        ({"num_actors": 1.5}, "must be an integer"),
        ({"timeout": -1}, "timeout must be at least 0"),
    ],
)
def test_bad_arguments_are_refused_before_ray_starts(without_ray, arguments, message):
    with pytest.raises(ValueError, match=message):
        RayBatch(batch_lasting, 4, **arguments)


def test_the_driver_needs_a_ray_batch(without_ray):
    with pytest.raises(TypeError, match="must be a RayBatch, got BatchedPyEnvironment"):
        RayDriver(batch_lasting(1), zero_policy(), [])


def test_a_missing_extra_names_the_install_command(without_ray):
    with pytest.raises(JobError, match='pip install "ray"'):
        RayCollector("CartPole-v1", batch_lasting, 4, 0)


def test_the_gin_file_is_not_offered_as_a_config():
    assert (configs.FOLDER / "ray.gin").is_file()
    assert "ray" not in configs.bundled()
