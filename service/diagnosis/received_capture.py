"""A capture whose sensor id and timestamp have been validated."""

from collections.abc import Sequence
from dataclasses import dataclass

from rotorwatch.service.identifiers import parse_sensor_id
from rotorwatch.streams.contract.capture import Capture
from rotorwatch.streams.conversion import parse_timestamp


@dataclass(slots=True, eq=False)
class ReceivedCapture:
    capture: Capture
    timestamp: float


def validate_capture(capture: Capture, now: float) -> ReceivedCapture:
    metadata = capture.metadata
    if metadata.sensor is not None:
        parse_sensor_id(metadata.sensor)
    timestamp = now if metadata.timestamp is None else parse_timestamp(metadata.timestamp)
    return ReceivedCapture(capture, timestamp)


def get_sensor_ids(captures: Sequence[ReceivedCapture]) -> set[str]:
    return {sensor_id for received in captures if (sensor_id := received.capture.metadata.sensor) is not None}
