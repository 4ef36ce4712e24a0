import os
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.console import find_button, send_captures, trigger_refresh
from tests.support.service import Service


@pytest.fixture(scope="module")
def token_service(browser, tmp_path_factory):
    tokens = {"token": "full-secret", "read_token": "read-secret", "diagnose_token": "send-secret"}
    with Service(tmp_path_factory.mktemp("authorization"), **tokens) as service:
        yield service


def submit_token(page, token):
    page.get_by_label("Token", exact=True).fill(token)
    page.keyboard.press("Enter")


def test_empty_fleet_example_command_runs_verbatim(service, page):
    page.goto(service.url)
    command = page.locator("pre").first.text_content()
    subprocess.run(["sh", "-c", command], check=True, capture_output=True)

    expect(page.get_by_role("rowheader")).to_have_text(["pump-1"])


def test_missing_page_shows_not_found_until_resource_exists(service, page):
    page.goto(f"{service.url}/#/sensors/%E0")
    expect(page.get_by_role("heading", level=1)).to_have_text("Page not found")
    page.goto(f"{service.url}/#/sensors/later")
    expect(page.get_by_text("There is no sensor 'later'")).to_be_visible()

    send_captures(service, "later", ["healthy"])
    expect(page.get_by_text("No action is required.")).to_be_visible()


def test_token_is_prompted_stored_per_tab_and_survives_outage(token_service, page, context):
    page.goto(token_service.url)
    submit_token(page, "wrong")
    expect(page.get_by_text("That token was not accepted.")).to_be_visible()
    submit_token(page, "send-secret")
    expect(page.get_by_text("lacks the 'read' permission")).to_be_visible()
    find_button(page, "Change token").click()
    submit_token(page, "read-secret")
    command = page.locator("pre").first.text_content()
    assert "secret" not in command
    environment = os.environ | {"ROTORWATCH_TOKEN": "send-secret"}
    subprocess.run(["sh", "-c", command], env=environment, check=True, capture_output=True)

    page.reload()
    page.get_by_role("link", name="pump-1").click()
    find_button(page, "Bearing replaced").click()
    find_button(page, "Reset the sensor").click()
    expect(page.get_by_role("dialog")).to_contain_text(
        "Not allowed. This token lacks the 'change' permission"
    )
    find_button(page, "Cancel").click()

    other_page = context.new_page()
    other_page.goto(token_service.url)
    expect(other_page.get_by_text("This service requires a token")).to_be_visible()
    other_page.close()

    token_service.stop()
    trigger_refresh(page)
    expect(page.locator("#banner")).to_contain_text("The service is unreachable. Showing data from")
    expect(page.get_by_role("slider")).to_be_visible()
    token_service.start()
    expect(page.locator("#connection")).to_have_text("Live")
    expect(page.locator("#banner")).to_be_empty()
