"""The tests of each module share one service or one set of replicas, and must leave it healthy."""

import pytest

from tests.support.async_runner import redis_server  # noqa: F401
from tests.support.chaos import state
from tests.support.requests import run_update


@pytest.fixture(scope="module")
def start_services():
    """Yield a function that starts services and trains `state.MODEL_NAME` on the first. Stop them on teardown."""
    started_services = []

    def start_and_train(*services):
        for service in services:
            started_services.append(service)
            service.start()
        run_update(services[0], state.MODEL_NAME, "healthy", "chipped")
        return services

    yield start_and_train
    for service in started_services:
        service.stop()
    for service in started_services:
        assert "Traceback" not in service.log, service.log
