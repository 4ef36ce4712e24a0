"""Send captures on schedule, and match the service's responses to them."""

import time
from collections.abc import Callable

import msgspec
import redis

from rotorwatch.models.errors import InputError
from rotorwatch.replay.replayer.clock import UNTHROTTLED, ReplayClock
from rotorwatch.streams.contract.capture import Capture
from rotorwatch.streams.redis.producer import CaptureResponse, Producer, ResultReader

ResponseCallback = Callable[[CaptureResponse | None], None]
"""Receives None if the capture was lost."""

_MAX_BATCH_SIZE, _MAX_BATCH_BYTES = 64, 2 << 20
# Maximum stream backlog as (captures, bytes). The unthrottled limit is just enough to keep the service busy.
# The throttled limit only prevents Redis from filling up when the service is overloaded.
_UNTHROTTLED_BACKLOG_LIMITS, _THROTTLED_BACKLOG_LIMITS = (512, 16 << 20), (10_000, 256 << 20)
_POLL_INTERVAL_SECONDS, _MAX_SLEEP_SECONDS = 0.002, 0.05


class StreamStalledError(InputError):
    """The service has stopped consuming captures from the stream."""


class CaptureSender:
    """Call `send_capture` in time order, then `wait_for_responses`, from one thread, which also runs the callbacks.

    `on_poll` is called many times per second, even while waiting. `max_lag_seconds` is the longest delay between
    a capture's scheduled time and its send.
    """

    def __init__(
        self,
        redis_client: redis.Redis,
        clock: ReplayClock,
        on_poll: Callable[[], None] = lambda: None,
        timeout_seconds: float = 60.0,
    ) -> None:
        self.clock = clock
        self.sent_count = 0
        self.max_lag_seconds = 0.0
        self._producer, self._result_reader = Producer(redis_client), ResultReader(redis_client)
        self._on_poll, self._timeout_seconds = on_poll, timeout_seconds
        self._batch: list[tuple[float, Capture, ResponseCallback]] = []
        self._batch_bytes = 0
        self._pending_callbacks: dict[str, ResponseCallback] = {}
        self._last_progress_time = time.monotonic()

    @property
    def pending_count(self) -> int:
        """The number of captures sent that have no response yet."""
        return len(self._pending_callbacks)

    def send_capture(
        self, offset_seconds: float, capture: Capture, on_response: ResponseCallback = lambda _: None
    ) -> None:
        """Wait until `offset_seconds` on the timeline, then send. A missing timestamp is set from the clock."""
        if self.clock.get_seconds_until(offset_seconds) > 0:
            self._flush_batch()
            while (remaining_seconds := self.clock.get_seconds_until(offset_seconds)) > 0:
                time.sleep(min(remaining_seconds, _MAX_SLEEP_SECONDS))
                if remaining_seconds > _MAX_SLEEP_SECONDS:
                    self.poll_responses()
        if capture.metadata.timestamp is None:
            metadata = msgspec.structs.replace(
                capture.metadata, timestamp=self.clock.get_timestamp(offset_seconds)
            )
            capture = Capture(metadata, capture.samples)
        self._batch.append((offset_seconds, capture, on_response))
        self._batch_bytes += capture.samples.nbytes
        # Batch only when unthrottled or behind schedule, so a due capture never waits for the next to be loaded.
        is_on_schedule = (
            self.clock.speed != UNTHROTTLED
            and self.clock.get_seconds_until(offset_seconds) > -_MAX_SLEEP_SECONDS
        )
        if is_on_schedule or len(self._batch) >= _MAX_BATCH_SIZE or self._batch_bytes >= _MAX_BATCH_BYTES:
            self._flush_batch()

    def wait_for_responses(self) -> None:
        """Wait until every capture sent has a response or is known to be lost."""
        self._flush_batch()
        while self._pending_callbacks:
            is_stream_empty = not self._producer.get_backlog_length()
            if self.poll_responses():
                continue
            if is_stream_empty:
                self._report_pending_as_lost()
            else:
                time.sleep(_POLL_INTERVAL_SECONDS)

    def poll_responses(self) -> int:
        """Pass available responses to their callbacks, and return the number of results read."""
        results = self._result_reader.read_results()
        for entry_id, response in results.items():
            if on_response := self._pending_callbacks.pop(entry_id, None):
                on_response(response)
        if results or not self._pending_callbacks:
            self._last_progress_time = time.monotonic()
        elif time.monotonic() - self._last_progress_time > self._timeout_seconds:
            if self._producer.get_backlog_length():
                raise StreamStalledError(
                    f"The service has returned no results for {self._timeout_seconds:g} s. "
                    "Check that it is running, and that it uses the Redis that receives the captures."
                )
            self._report_pending_as_lost()
        self._on_poll()
        return len(results)

    def _flush_batch(self) -> None:
        if not self._batch:
            return
        batch, batch_bytes, self._batch, self._batch_bytes = self._batch, self._batch_bytes, [], 0
        max_capture_count, max_bytes = (
            _UNTHROTTLED_BACKLOG_LIMITS if self.clock.speed == UNTHROTTLED else _THROTTLED_BACKLOG_LIMITS
        )
        backlog_limit = max(2, min(max_capture_count, max_bytes * len(batch) // batch_bytes))
        while self._pending_callbacks and self._producer.get_backlog_length() >= backlog_limit:
            if not self.poll_responses():
                time.sleep(_POLL_INTERVAL_SECONDS)
        if not self._pending_callbacks:
            self._last_progress_time = time.monotonic()
        self.max_lag_seconds = max(self.max_lag_seconds, -self.clock.get_seconds_until(batch[0][0]))
        entry_ids = self._producer.send_captures([capture for _, capture, _ in batch])
        self._pending_callbacks.update(
            zip(entry_ids, (on_response for _, _, on_response in batch), strict=True)
        )
        self.sent_count += len(batch)
        self.poll_responses()

    def _report_pending_as_lost(self) -> None:
        """Report all pending captures as lost. With an empty stream, they or their results were trimmed."""
        lost_callbacks, self._pending_callbacks = self._pending_callbacks, {}
        for on_response in lost_callbacks.values():
            on_response(None)
