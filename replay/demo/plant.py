"""The plant's main loop: each cycle sends one capture per machine and collects the responses."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import redis

from rotorwatch.replay.demo.display import DemoDisplay
from rotorwatch.replay.demo.machines import Asset
from rotorwatch.replay.replayer.clock import UNTHROTTLED, ReplayClock
from rotorwatch.replay.replayer.sender import CaptureSender
from rotorwatch.streams.contract.capture import Capture
from rotorwatch.streams.contract.client import ApiError, Client
from rotorwatch.streams.contract.diagnoses import DiagnosisResponse, ModelDiagnosis
from rotorwatch.streams.contract.errors import ErrorResponse
from rotorwatch.streams.redis.producer import CaptureResponse

_CYCLE_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class CaptureResult:
    """A capture and each model's diagnosis of it. `diagnoses` is empty if the request failed."""

    capture: Capture
    timestamp: float
    diagnoses: dict[str, ModelDiagnosis]


class DemoPlant:
    """`results` holds each asset's captures since the last call to `clear_results`."""

    def __init__(
        self,
        assets: Sequence[Asset],
        client: Client,
        redis_client: redis.Redis,
        display: DemoDisplay,
        speed: float,
    ) -> None:
        self.client = client
        self.cycle_seconds = _CYCLE_SECONDS / speed
        self.sent_count = self.failed_count = 0
        self.results: dict[Asset, list[CaptureResult]] = {asset: [] for asset in assets}
        self.alarm_levels = dict.fromkeys(assets, "normal")
        self._display = display
        self._sender = CaptureSender(redis_client, ReplayClock(UNTHROTTLED))
        self._last_cycle_time = 0.0
        # Cycles during an update use separate seeds, so the scenario's captures do not depend on its duration.
        self._seeds, self._background_seeds = count(0, 2), count(1, 2)

    def configure_sensor(self, asset: Asset, *models: str) -> None:
        """Register the asset's sensor with `models`, or with the built-in model if `models` is empty."""
        sensor_fields = {"rpm": asset.machine.rpm, "bearing": asset.bearing, "unit": "g"}
        iso_zone_fields = {"machine_group": 2, "support": "flexible"}
        self.client.register_sensor(asset.name, sensor_fields | iso_zone_fields | {"models": models})

    def run_cycles(self, cycle_count: int, asset: Asset) -> list[CaptureResult]:
        """Run `cycle_count` cycles, and return the results of `asset` in them."""
        for _ in range(cycle_count):
            time.sleep(max(0.0, self._last_cycle_time + self.cycle_seconds - time.monotonic()))
            self._run_cycle(next(self._seeds))
        return self.results[asset][-cycle_count:]

    def clear_results(self) -> None:
        for results in self.results.values():
            results.clear()

    def on_update_progress(self, progress: float) -> None:
        """Show the progress of an update, and keep sending captures while it runs."""
        self._display.set_training_progress(progress)
        # Cap the capture rate: `speed` does not shorten an update, and more traffic would slow it down.
        if time.monotonic() - self._last_cycle_time >= max(self.cycle_seconds, _CYCLE_SECONDS):
            self._run_cycle(next(self._background_seeds))

    def _run_cycle(self, seed: int) -> None:
        self._last_cycle_time = time.monotonic()
        for asset in self.results:
            timestamp = time.time()
            capture = asset.record_capture(seed, timestamp)
            self.sent_count += 1
            on_response = partial(self._handle_response, asset, capture, timestamp)
            if asset.uses_http:
                on_response(self._post_capture(capture))
            else:
                self._sender.send_capture(0.0, capture, on_response)
        self._sender.wait_for_responses()
        self._display.set_capture_counts(self.sent_count, self.failed_count)

    def _post_capture(self, capture: Capture) -> CaptureResponse:
        try:
            return self.client.diagnose_capture(capture)
        except ApiError as error:
            if error.status_code is None:
                raise
            return ErrorResponse(str(error))

    def _handle_response(
        self, asset: Asset, capture: Capture, timestamp: float, response: CaptureResponse | None
    ) -> None:
        if not isinstance(response, DiagnosisResponse):
            self.results[asset].append(CaptureResult(capture, timestamp, {}))
            self.failed_count += 1
            detail = response.detail if response else "No result was received."
            self._display.print_message(f"A capture of {asset.name} failed. {detail}")
            return
        self.results[asset].append(CaptureResult(capture, timestamp, response.diagnoses))
        self._display.update_sensor_row(asset, response)
        if (level := response.alarm) and level != self.alarm_levels[asset]:
            self.alarm_levels[asset] = level
            reason = self.client.get_sensor(asset.name, history_count=0).reason
            self._display.print_alarm_change(asset.name, level, reason)
