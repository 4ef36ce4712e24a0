from playwright.sync_api import expect

from tests.support.console import HOSTILE_NAME, confirm_dialog, find_button, send_captures, trigger_refresh


def find_sensor_names(page):
    return page.get_by_role("rowheader")


def test_fleet_sorts_by_severity_shows_reasons_and_filters(service, page):
    send_captures(service, "a-healthy", ["healthy"] * 2)
    send_captures(service, "b-cable", ["healthy"] + ["flat"] * 3)
    send_captures(service, "c-gear", ["chipped_gear"] * 4)
    send_captures(service, "d-worn", ["outer_race"] * 6)
    page.goto(service.url)

    expect(find_sensor_names(page)).to_have_text(["d-worn", "b-cable", "c-gear", "a-healthy"])
    rows = page.locator("tbody tr")
    expect(rows.locator("td:first-child")).to_have_text(["Alarm", "Watch", "Watch", "Normal"])
    expect(rows).to_contain_text(["an outer race fault", "Bad signal: flat", "Anomaly", "healthy"])
    expect(page).to_have_title("(3) Fleet · rotorwatch")

    find_button(page, "Watch 2").click()
    expect(find_sensor_names(page)).to_have_text(["b-cable", "c-gear"])
    find_button(page, "Anomaly 1").click()
    page.reload()
    expect(find_sensor_names(page)).to_have_text(["c-gear"])
    page.get_by_role("searchbox").fill("OUTER race")
    expect(page.get_by_text("No sensor matches")).to_be_visible()
    find_button(page, "Show all").click()
    page.keyboard.type("OUTER race")
    expect(find_sensor_names(page)).to_have_text(["d-worn"])


def test_fleet_marks_timed_out_sensor(service, page):
    send_captures(service, "quiet", ["healthy"])
    sensors_response = service.http.get("/sensors").json()
    sensors_response["sensors"][0]["silent"] = True  # a real timeout takes 30 s
    page.route("**/sensors", lambda route: route.fulfill(json=sensors_response))
    page.goto(service.url)

    find_button(page, "Silent 1").click()
    expect(page.locator("tbody tr")).to_contain_text("No capture has arrived since")


def test_fleet_refresh_preserves_focus_selection_and_scroll(service, page):
    for index in range(60):
        service.client.register_sensor(f"pump{index:02}", {})
    page.goto(service.url)
    expect(find_sensor_names(page)).to_have_count(50)
    link = page.get_by_role("link", name="pump49")
    link.focus()
    link.evaluate("link => getSelection().selectAllChildren(link)")
    scroll_y = page.evaluate("scrollY")
    assert scroll_y > 500

    def assert_view_state_preserved():
        expect(link).to_be_focused()
        assert page.evaluate("[String(getSelection()), scrollY]") == ["pump49", scroll_y]

    send_captures(service, "pump55", ["outer_race"] * 6)  # pushes the focused row off this page
    trigger_refresh(page)
    expect(find_sensor_names(page).first).to_have_text("pump55")
    assert_view_state_preserved()
    send_captures(service, "pump49", ["outer_race"] * 6)  # moves the focused row itself
    trigger_refresh(page)
    expect(find_sensor_names(page).first).to_have_text("pump49")
    assert_view_state_preserved()

    find_button(page, "Next").click()
    expect(page.get_by_text("51\N{EN DASH}60 of 60 sensors")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("pump48")
    page.go_back()
    expect(find_sensor_names(page)).to_have_count(10)


def test_text_selection_survives_update_of_same_text_node(service, page):
    timestamps = send_captures(service, "worn", ["outer_race"] * 9)
    page.goto(service.url)
    reason = page.locator("td.reason")
    expect(reason).to_contain_text("9 of the last 9")
    reason.evaluate(
        """({lastChild: text}) => getSelection().setBaseAndExtent(
            text, text.data.indexOf("captures"), text, text.length)"""
    )

    send_captures(service, "worn", ["outer_race"], start=timestamps[-1] + 60)
    expect(reason).to_contain_text("10 of the last 10")
    assert page.evaluate("String(getSelection())") == "captures were faulty."


def test_add_sensor_with_existing_name_is_rejected(service, page):
    service.client.register_sensor("taken", {"rpm": 900})
    page.goto(service.url)
    find_button(page, "Add sensor").click()
    page.get_by_label("Name").fill("taken")
    find_button(page, "Add").click()
    expect(page.get_by_role("dialog")).to_contain_text("A sensor with that name already exists")

    page.get_by_label("Name").fill(HOSTILE_NAME)
    confirm_dialog(page, "Add")
    expect(page.get_by_text("Waiting for its first capture")).to_be_visible()
    assert {sensor.id: sensor.rpm for sensor in service.client.list_sensors()} == {
        "taken": 900,
        HOSTILE_NAME: None,
    }
