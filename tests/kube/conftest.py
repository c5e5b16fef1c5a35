"""Runs `async def` tests on uvloop, as the daemon runs, and gives them a relay."""

import inspect

import pytest
import structlog
import uvloop

from tests.relay import Relay


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    uvloop.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
    return True


@pytest.fixture
def plane(cluster):
    return cluster.control_plane


@pytest.fixture
def relay(cluster):
    with Relay(cluster.control_plane) as relay:
        yield relay


@pytest.fixture
def logs():
    with structlog.testing.capture_logs() as entries:
        yield entries
