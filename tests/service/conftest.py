import pytest

from tests.support.async_runner import redis_server  # noqa: F401
from tests.support.requests import run_update
from tests.support.service import Service


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One service for all API tests, which use distinct names. Model `gearbox` has classes healthy and chipped."""
    with Service(tmp_path_factory.mktemp("api"), keep_versions=4) as running_service:
        run_update(running_service, "gearbox", "healthy", "chipped")
        yield running_service
    assert "Traceback" not in running_service.log, running_service.log
