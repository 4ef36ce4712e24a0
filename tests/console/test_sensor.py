import time

from playwright.sync_api import expect

from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from rotorwatch.streams.redis.producer import Producer
from tests.support.console import (
    HOSTILE_NAME,
    SAMPLE_RATE,
    build_sensor_path,
    confirm_dialog,
    find_button,
    find_region,
    send_captures,
    simulate_samples,
    trigger_refresh,
)
from tests.support.service import wait_until

NOON_TIMESTAMP = 1_700_000_000 // 86_400 * 86_400 + 12 * 3600


def find_timeline_segments(page, name):
    return page.locator(f'[data-row="{name}"] > div > span')


def test_sensor_page_with_hostile_name_supports_alarm_lifecycle(service, page):
    send_captures(service, HOSTILE_NAME, ["healthy"] * 20 + ["outer_race"] * 6)
    page.goto(service.url)
    page.get_by_role("link", name=HOSTILE_NAME).click()

    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE_NAME)
    expect(find_region(page, "State")).to_contain_text("an outer race fault")
    expect(find_timeline_segments(page, "level")).to_have_text(["Normal", "Watch", "Alarm"])
    expect(find_timeline_segments(page, "model fault")).to_have_text(["healthy", "outer_race"])
    expect(find_region(page, "Trend")).to_contain_text("baseline")
    expect(page.get_by_role("img", name="Envelope spectrum")).to_be_visible()
    markers = service.http.get(f"{build_sensor_path(HOSTILE_NAME)}/charts").json()["markers"]
    detected_markers = [marker for marker in markers if marker["found"]]
    line_count = sum(marker["fault"] == "outer_race" for marker in detected_markers)
    expect(find_button(page, f"Outer race: {line_count} of 5 lines")).to_be_visible()
    assert line_count > 0
    assert page.locator("main img").count() == 0

    find_button(page, "Acknowledge").click()
    expect(find_region(page, "State")).to_contain_text("Acknowledged")
    find_button(page, "Bearing replaced").click()
    confirm_dialog(page, "Reset the sensor")
    events = find_region(page, "Alarm history").locator("tbody td:nth-child(2)")
    expect(events).to_have_text(["Bearing replaced", "Acknowledged", "Alarm", "Watch"])
    send_captures(service, HOSTILE_NAME, ["healthy"], start=time.time() + 1)
    trigger_refresh(page)
    expect(find_timeline_segments(page, "level")).to_have_text(["Normal", "Watch", "Alarm", "Normal"])

    find_button(page, "Delete").click()
    confirm_dialog(page, "Delete the sensor")
    expect(page.get_by_text("No sensors yet")).to_be_visible()


def test_timeline_reset_among_replayed_captures_ends_alarm(service, page):
    timestamps = send_captures(service, "old", ["outer_race"] * 6, start=NOON_TIMESTAMP)
    service.client.reset_sensor("old")
    send_captures(service, "old", ["healthy"] * 3, start=timestamps[-1] + 60)
    page.goto(f"{service.url}/#/sensors/old")

    expect(find_timeline_segments(page, "level")).to_have_text(["Normal", "Watch", "Alarm", "Normal"])


def test_settings_dialog_validates_and_preserves_unedited_fields(service, page):
    orders = {"bpfi": 5.415, "bpfo": 3.585}
    service.client.register_sensor("fan", {"rpm": 1480.5, "bearing": orders, "unit": "m/s^2"})
    page.goto(f"{service.url}/#/sensors/fan")
    find_button(page, "Edit settings").click()
    original_bearing = page.get_by_label("Bearing").input_value()
    page.get_by_label("Bearing").fill("9999")
    find_button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("Unknown bearing '9999'")

    page.get_by_label("Bearing").fill(original_bearing)
    page.get_by_label("Machine group").select_option("1 flexible")
    page.get_by_label("Version of fault").select_option("Pin version 1")
    confirm_dialog(page, "Save")
    saved_config = service.http.get("/sensors/fan").json()
    field_names = ("rpm", "bearing", "unit", "machine_group", "support", "models")
    expected_values = [1480.5, orders, "m/s^2", 1, "flexible", ["fault@1"]]
    assert [saved_config[name] for name in field_names] == expected_values

    send_captures(service, "fan", ["healthy"])
    trigger_refresh(page)
    zone = service.http.get("/sensors/fan").json()["latest"]["condition"]["zone"]
    expect(find_region(page, "Trend")).to_contain_text(f"mm/s, zone {zone}")


def test_time_range_selected_by_mouse_or_keyboard_tracks_captures(service, page):
    timestamps = send_captures(service, "pump", ["healthy"] * 10, start=NOON_TIMESTAMP)
    page.goto(f"{service.url}/#/sensors/pump")
    trend, slider = find_region(page, "Trend"), page.get_by_role("slider")
    expect(slider).to_be_visible()
    box = slider.bounding_box()
    page.mouse.move(box["x"] + 0.55 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.25 * box["width"], box["y"] + 100, steps=3)
    page.mouse.up()
    selection_text = "4 captures selected, 14 Nov 2023, 12:02:00 to 14 Nov 2023, 12:05:00; all buffered"
    expect(trend).to_contain_text(selection_text)

    send_captures(service, "pump", ["outer_race"] * 2, start=timestamps[-1] + 60)
    trigger_refresh(page)
    expect(slider).to_have_attribute("aria-valuemax", "12")
    expect(trend).to_contain_text(selection_text)
    expect(slider).to_be_focused()
    expect(find_region(page, "Capture")).to_contain_text("healthy")

    for key in ("End", "Shift+ArrowLeft"):
        page.keyboard.press(key)
    expect(trend).to_contain_text("2 captures selected, 14 Nov 2023, 12:10:00 to 14 Nov 2023, 12:11:00")
    expect(find_region(page, "Capture")).to_contain_text("outer_race")
    page.keyboard.press("Escape")
    expect(find_region(page, "Capture")).to_contain_text("Latest")


def test_evicted_capture_is_neither_plotted_nor_trainable(service, page):
    send_captures(service, "pump", ["healthy"] * 4, start=NOON_TIMESTAMP)
    sensor = service.http.get("/sensors/pump").json()
    del sensor["buffered"][:2]
    page.route("**/sensors/pump?*", lambda route: route.fulfill(json=sensor))
    page.goto(f"{service.url}/#/sensors/pump")
    expect(page.get_by_role("img", name="Waveform")).to_be_visible()

    page.get_by_role("slider").press("Home")
    page.keyboard.press("Shift+ArrowRight")
    expect(find_region(page, "Capture")).to_contain_text("no longer buffered")
    expect(page.get_by_role("img", name="Waveform")).to_be_hidden()
    expect(find_button(page, "Label time range")).to_be_disabled()
    page.keyboard.press("Shift+ArrowRight")
    expect(find_region(page, "Trend")).to_contain_text("; 1 buffered")


def test_chart_zoom_persists_across_new_captures(service, page):
    timestamps = send_captures(service, "pump", ["healthy"], start=NOON_TIMESTAMP)
    page.goto(f"{service.url}/#/sensors/pump")
    figure = page.locator("figure", has=page.get_by_role("img", name="Waveform"))
    plot_area = figure.locator(".u-over")
    plot_area.drag_to(plot_area, source_position={"x": 5, "y": 20}, target_position={"x": 40, "y": 20})
    initial_label = figure.get_by_role("img").get_attribute("aria-label")

    send_captures(service, "pump", ["inner_race"], start=timestamps[-1] + 60)
    trigger_refresh(page)
    expect(figure.get_by_role("img")).not_to_have_attribute("aria-label", initial_label)

    def read_center_seconds():
        page.mouse.move(0, 0)
        plot_area.hover()
        return float(figure.locator(".readout").inner_text().split()[0])

    assert read_center_seconds() < 0.15
    find_button(figure, "Zoom out").click()
    assert 0.45 < read_center_seconds() < 0.55


def test_pages_fit_mobile_viewport_width(service, page):
    name = "W" * 80
    send_captures(service, name, ["outer_race"] * 6)
    page.set_viewport_size({"width": 360, "height": 700})
    ready_selectors = {
        "": "td.reason",
        f"sensors/{name}": ".markers button",
        "models": "td",
        "models/fault": ".thumbnails",
    }
    for route_path, ready_selector in ready_selectors.items():
        page.goto(f"{service.url}/#/{route_path}")
        expect(page.locator(ready_selector).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, route_path


def test_sensor_page_shows_capture_rejection_reason(service, page):
    Producer(service.create_redis_client()).send_captures(
        [Capture(CaptureMetadata(sample_rate=SAMPLE_RATE, sensor="no-rpm"), simulate_samples("healthy", 0))]
    )
    wait_until(service.client.list_sensors)
    page.goto(f"{service.url}/#/sensors/no-rpm")
    expect(find_region(page, "State")).to_contain_text("The latest capture had no effect")
    expect(find_region(page, "State")).to_contain_text("rpm")
