"""Conversion between captures and validated signals, with defaults from the sensor configuration."""

from collections.abc import Callable
from datetime import UTC, datetime

from rotorwatch.models.errors import SignalError
from rotorwatch.models.machines.bearings import FaultOrders
from rotorwatch.models.signals.signal import Signal, parse_signal
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from rotorwatch.streams.contract.sensors import DEFAULT_SENSOR_CONFIG, SensorConfig

BaselineGetter = Callable[[int, str | None], tuple[float, ...] | None]
"""Returns a sensor's baseline for a channel count and a unit, or None if it has no compatible one."""

_MAX_TIMESTAMP = 1e11  # the year 5138; a larger value is presumably in milliseconds


def build_signal(
    capture: Capture,
    sensor_config: SensorConfig = DEFAULT_SENSOR_CONFIG,
    get_baseline: BaselineGetter | None = None,
) -> Signal:
    metadata = capture.metadata
    if metadata.channels not in (None, len(capture.samples)):
        raise SignalError(
            f"channels={metadata.channels}, but samples has a channel count of {len(capture.samples)}."
        )
    unit = sensor_config.unit if metadata.unit is None else metadata.unit
    signal = parse_signal(
        capture.samples,
        metadata.sample_rate,
        rpm=sensor_config.rpm if metadata.rpm is None else metadata.rpm,
        bearing=sensor_config.bearing if metadata.bearing is None else metadata.bearing,
        unit=unit,
        baseline=metadata.baseline,
    )
    if get_baseline is None or signal.baseline is not None:
        return signal
    return signal.replace_baseline(get_baseline(signal.channel_count, signal.unit))


def build_capture(signal: Signal) -> Capture:
    """Build a self-contained capture, from which `build_signal` restores `signal`."""
    metadata = CaptureMetadata(
        sample_rate=signal.sample_rate,
        rpm=signal.rpm,
        bearing=None if signal.bearing is None else _convert_fault_orders(signal.bearing),
        unit=signal.unit,
        baseline=signal.baseline,
    )
    return Capture(metadata, signal.samples)


def _convert_fault_orders(orders: FaultOrders) -> dict[str, float]:
    return {"bpfi": orders.bpfi, "bpfo": orders.bpfo, "bsf": orders.bsf, "ftf": orders.ftf}


def parse_timestamp(value: float | str) -> float:
    """Parse Unix seconds or ISO 8601 into Unix seconds. ISO 8601 without an offset is read as UTC."""
    try:
        unix_seconds = float(value)
    except ValueError:
        try:
            parsed_datetime = datetime.fromisoformat(str(value))
            unix_seconds = parsed_datetime.replace(tzinfo=parsed_datetime.tzinfo or UTC).timestamp()
        except (OverflowError, ValueError):
            raise SignalError(
                f"Invalid timestamp {str(value)[:40]!r}. "
                "Use Unix seconds or ISO 8601, such as 2026-03-01T08:00:00Z."
            ) from None
    if not -_MAX_TIMESTAMP < unix_seconds < _MAX_TIMESTAMP:
        raise SignalError(f"Timestamp {unix_seconds:g} is out of range. Use Unix seconds, not milliseconds.")
    return unix_seconds
