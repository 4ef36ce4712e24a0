"""The replay clock, which maps timeline offsets to real time without drift."""

import math
import time
from collections.abc import Callable

from rotorwatch.models.errors import InputError

UNTHROTTLED = math.inf


class ReplayClock:
    """Runs a timeline at `speed` times real time, starting at construction.

    Due times are computed from the start time, so the delays of individual sends do not accumulate.
    If `duration_seconds` is given, timestamps keep their original spacing even when `speed` exceeds 1.
    """

    def __init__(
        self,
        speed: float = 1.0,
        duration_seconds: float | None = None,
        get_time: Callable[[], float] = time.monotonic,
    ) -> None:
        self.speed = speed
        self._duration_seconds = duration_seconds
        self._get_time = get_time
        self._start_time = get_time()
        self._unix_offset_seconds = time.time() - self._start_time

    def get_seconds_until(self, offset_seconds: float) -> float:
        """Return the real seconds until the timeline reaches `offset_seconds`, negative if it has passed."""
        if self.speed == UNTHROTTLED:
            return 0.0
        return self._start_time + offset_seconds / self.speed - self._get_time()

    def resume_at(self, offset_seconds: float) -> None:
        """Continue from `offset_seconds` after an intentional pause, instead of catching up."""
        self._start_time += max(0.0, -self.get_seconds_until(offset_seconds))

    def get_timestamp(self, offset_seconds: float) -> float:
        """Return the Unix time for `offset_seconds`, which is never later than its send time.

        The timestamps of a fast replay start in the past and reach the current time at its end.
        """
        if self._duration_seconds is not None and self.speed > 1:
            end_timestamp = self._unix_offset_seconds + self._start_time + self._duration_seconds / self.speed
            return end_timestamp - (self._duration_seconds - offset_seconds)
        return self._unix_offset_seconds + self._get_time() + self.get_seconds_until(offset_seconds)


def parse_speed(text: str) -> float:
    try:
        speed = UNTHROTTLED if text.strip().lower() == "max" else float(text.lower().removesuffix("x"))
    except ValueError:
        speed = math.nan
    if not speed > 0:
        raise InputError(
            f"Invalid speed {text[:40]!r}. Specify a multiple of real time, such as 1 or 60, or `max`."
        )
    return speed
