import pytest
from playwright.sync_api import expect

from tests.support.browser import CHROMIUM_PATH, launch_chromium
from tests.support.console import build_sensor_path
from tests.support.service import Service

# The timeout only guards against a hang. It does not test speed.
TIMEOUT_MS = 90_000


@pytest.fixture(scope="package")
def browser():
    if CHROMIUM_PATH is None:
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def shared_service(browser, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("console")) as service:
        yield service


@pytest.fixture
def service(shared_service):
    """Yield the shared service. On teardown, delete all sensors and all models except the built-in one."""
    yield shared_service
    for sensor in shared_service.client.list_sensors():
        shared_service.http.delete(build_sensor_path(sensor.id)).raise_for_status()
    for model in shared_service.client.list_models():
        if model.name != "fault":
            shared_service.client.delete_model(model.name)


@pytest.fixture(scope="package")
def context(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 800}, locale="en-GB", timezone_id="UTC")
    context.set_default_timeout(TIMEOUT_MS)
    yield context
    context.close()


@pytest.fixture
def page(context):
    """Yield a new tab. A script error, a Content Security Policy violation or an external request fails the test."""
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and errors.append(message.text)
    )
    page.on("request", lambda request: "//127.0.0.1:" in request.url or errors.append(request.url))
    yield page
    page.close()
    assert errors == []
