"""What Ray is given. `ray.init` is replaced here, so Ray never starts."""

import os
from types import SimpleNamespace

import pytest

from drivetrain.drivers._ray.connection import connected

LOOPBACK, STATISTICS = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_USAGE_STATS_ENABLED"


def settings(ray):
    private = ray._private
    return (
        dict(os.environ),
        private.ray_constants.ENABLE_RAY_CLUSTER,
        private.node.Node.start_api_server,
    )


@pytest.fixture
def ray(monkeypatch):
    ray = pytest.importorskip("ray")
    monkeypatch.setattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setenv(LOOPBACK, "1")
    for name in STATISTICS, "RAY_ADDRESS", "RAY_AUTH_MODE":
        monkeypatch.delenv(name, raising=False)
    return ray


@pytest.fixture(autouse=True)
def starts(ray, monkeypatch):
    seen = []

    def init(address, **options):
        seen.append(SimpleNamespace(address=address, options=options, settings=settings(ray)))

    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    return seen


def test_a_local_ray_gets_other_settings_only_while_it_starts(ray, starts):
    before = settings(ray)
    with connected(None, 1) as for_actors:
        assert settings(ray) == before
    (start,) = starts
    variables, is_routable, start_api_server = start.settings
    assert variables == before[0] | {LOOPBACK: "0", STATISTICS: "0"}
    assert not is_routable
    assert start_api_server is not before[2]
    assert start.options["resources"] == {"TPU": 0}
    assert for_actors == {LOOPBACK: "1", STATISTICS: None}


def test_a_start_that_fails_leaves_the_settings_as_they_were(ray, monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: 1 / 0)
    before = settings(ray)
    with pytest.raises(ZeroDivisionError), connected(None, 1):
        pass
    assert settings(ray) == before


def test_a_cluster_is_joined_with_the_users_own_settings(ray, starts, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    before = settings(ray)
    with connected("127.0.0.1:6379", 1) as for_actors:
        assert for_actors == {}
    (start,) = starts
    assert (start.address, start.settings) == ("127.0.0.1:6379", before)
    assert set(start.options) == {"logging_level"}


def test_a_ray_that_cannot_be_kept_on_loopback_is_not_started(ray, starts, monkeypatch):
    monkeypatch.delattr(ray._private.node.Node, "start_api_server")
    with pytest.raises(ValueError, match=r"on loopback.*give its address"), connected(None, 1):
        pass
    assert not starts
    assert ray._private.ray_constants.ENABLE_RAY_CLUSTER


def test_a_local_ray_is_not_started_without_authentication(starts, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    with pytest.raises(ValueError, match=r"RAY_AUTH_MODE=disabled.*Unset it"), connected(None, 1):
        pass
    assert not starts
