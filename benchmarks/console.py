"""Benchmark the web console in headless Chromium, with a small and a large fleet of simulated sensors.

python -m benchmarks.console [--sensors 500 2000]
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

from playwright.sync_api import Browser, Page

from tests.support.browser import CHROMIUM_PATH, launch_chromium
from tests.support.console import send_captures, trigger_refresh
from tests.support.service import Service

_ROUND_COUNT = 9
_FAULTY_SENSOR_INTERVAL = 10
_HISTORY_LENGTH = 500
_WAIT_FOR_PAINT_SCRIPT = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


class ProfiledPage:
    """Measures the CPU time of the page's main thread, which is unaffected by other processes."""

    def __init__(self, browser: Browser) -> None:
        self.page: Page = browser.new_page(viewport={"width": 1440, "height": 900})
        self._session = self.page.context.new_cdp_session(self.page)
        self._session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def measure_main_thread_ms(
        self, action: Callable[[], object], setup: Callable[[], object] = lambda: None
    ) -> float:
        durations = []
        for _ in range(_ROUND_COUNT):
            setup()
            start_time = self._get_task_seconds()
            action()
            self.page.evaluate(_WAIT_FOR_PAINT_SCRIPT)
            durations.append(self._get_task_seconds() - start_time)
        return 1000 * statistics.median(durations)

    def refresh_page(self) -> None:
        with self.page.expect_request_finished(lambda request: "/sensors" in request.url):
            trigger_refresh(self.page)
        self.page.wait_for_timeout(300)

    def _get_task_seconds(self) -> float:
        metrics = self._session.send("Performance.getMetrics")["metrics"]
        return float(next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration"))


def _measure_wall_ms(action: Callable[[], object]) -> float:
    durations = []
    for _ in range(_ROUND_COUNT):
        start_time = time.perf_counter()
        action()
        durations.append(time.perf_counter() - start_time)
    return 1000 * statistics.median(durations)


def _measure_fleet_page(service: Service, profiled_page: ProfiledPage) -> Iterator[tuple[str, float]]:
    page = profiled_page.page

    def open_fleet() -> None:
        page.goto(service.url)
        page.locator("tbody tr").first.wait_for()

    yield "GET /sensors, kB", len(service.http.get("/sensors").content) / 1000
    yield "GET /sensors, ms of wall time", _measure_wall_ms(partial(service.http.get, "/sensors"))
    yield "Opening the fleet, ms of wall time", _measure_wall_ms(open_fleet)
    refresh_ms = profiled_page.measure_main_thread_ms(
        profiled_page.refresh_page, partial(_update_visible_sensors, service)
    )
    yield "Live update, ms of main thread", refresh_ms

    def clear_search_box() -> None:
        page.get_by_role("searchbox").fill("")
        page.evaluate(_WAIT_FOR_PAINT_SCRIPT)

    keystroke_ms = profiled_page.measure_main_thread_ms(partial(page.keyboard.press, "7"), clear_search_box)
    yield "Search keystroke, ms of main thread", keystroke_ms


def _update_visible_sensors(service: Service) -> None:
    """Send a new capture for every sensor in the viewport."""
    for sensor in service.client.list_sensors()[:50]:
        send_captures(service, sensor.id, ["outer_race"])


def _measure_sensor_page(service: Service, profiled_page: ProfiledPage) -> Iterator[tuple[str, float]]:
    sensor_id, page = "machine-0", profiled_page.page
    start_timestamp = time.time() - 60 * (_HISTORY_LENGTH + 10)
    send_captures(service, sensor_id, ["healthy"] * _HISTORY_LENGTH, start=start_timestamp)
    page.goto(f"{service.url}/#/sensors/{sensor_id}")
    page.get_by_role("slider").focus()
    refresh_ms = profiled_page.measure_main_thread_ms(
        profiled_page.refresh_page, partial(send_captures, service, sensor_id, ["healthy"])
    )
    yield "Live update, ms of main thread", refresh_ms
    selection_ms = profiled_page.measure_main_thread_ms(partial(page.keyboard.press, "Shift+ArrowLeft"))
    yield "Extending a time range, ms of main thread", selection_ms


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.console", description=__doc__.splitlines()[0])
    parser.add_argument("--sensors", type=int, nargs="+", default=[500, 2000], help="fleet sizes")
    sensor_counts = sorted(parser.parse_args().sensors)
    if CHROMIUM_PATH is None:
        sys.exit("Chromium is not on PATH.")
    with (
        tempfile.TemporaryDirectory() as directory,
        Service(directory) as service,
        launch_chromium() as browser,
    ):
        profiled_page = ProfiledPage(browser)
        for sensor_count in sensor_counts:
            for sensor_index in range(len(service.client.list_sensors()), sensor_count):
                is_faulty = sensor_index % _FAULTY_SENSOR_INTERVAL == 0
                send_captures(
                    service, f"machine-{sensor_index}", ["outer_race"] * 6 if is_faulty else ["healthy"]
                )
            _print_measurements(
                f"Fleet page, {sensor_count:,} sensors", _measure_fleet_page(service, profiled_page)
            )
        _print_measurements(
            f"Sensor page, {_HISTORY_LENGTH} captures", _measure_sensor_page(service, profiled_page)
        )


def _print_measurements(title: str, measurements: Iterator[tuple[str, float]]) -> None:
    print(title)
    for name, value in measurements:
        print(f"  {name:<45}{value:8,.0f}", flush=True)


if __name__ == "__main__":
    main()
