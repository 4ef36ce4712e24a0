"""Interpretation of the names in a file: units in column titles, column quantities and metadata fields."""

import re
from collections.abc import Mapping

from rotorwatch.models import limits
from rotorwatch.models.errors import SignalError
from rotorwatch.models.signals.units import parse_unit
from rotorwatch.streams.files.parsed_file import FileMetadata

_TIME_UNIT_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec", "micros", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanosecond", "nanoseconds"), 1e-9),
}
_TIME_WORDS = {
    *("t", "time", "times", "timestamp", "datetime", "elapsed", "epoch", "clock", "zeit", "temps"),
    *_TIME_UNIT_SECONDS,
}
_NON_VIBRATION_WORDS = {
    *("rpm", "speed", "tach", "tacho", "tachometer", "keyphasor", "trigger", "encoder", "angle"),
    *("temp", "temperature", "humidity", "pressure", "torque", "force", "load"),
    *("power", "current", "battery"),
    *("label", "class", "status", "flag", "id", "date", "year", "month", "day", "hour", "minute"),
}
_NON_VIBRATION_NAMES = {"fault", "target", "condition", "state"}
_VIBRATION_PATTERN = re.compile("acc|vib|vel")
_NON_VIBRATION_UNITS = {"rpm", "1/min", "hz", "khz", "°c", "°f", "degc", "nm", "bar", "%"}

_SAMPLE_RATE_PATTERN = re.compile(
    r"(fs|sr|sf|srate|fsamp(le)?|samp(le|ling)?(rate|freq|frequency)|samplespersecond)(in)?(k?hz)?"
)
_SAMPLE_INTERVAL_PATTERN = re.compile(r"(dt|delta[tx]|samp(le|ling)(interval|period))(in)?(s|ms|us)?")
_RPM_PATTERN = re.compile(r"(shaft|motor|rotation(al)?|rotating|running)?(speed)?(in)?rpm")


def split_words(name: str) -> list[str]:
    """Split a name into lowercase words: `SampleRate_Hz` gives sample, rate, hz."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())


def split_unit(column_title: str) -> tuple[str, str | None]:
    """Split a title into name and unit: `Accel X (g)`, `Accel X [g]`, `Accel X in g` or `accel_x_g`."""
    if match := re.fullmatch(r"(.*?)[\s_]*[(\[]([^()\[\]]+)[)\]]", column_title):
        return match[1], match[2].strip()
    match = re.fullmatch(r"(.+?)(?: in | / |[ _])(m?g|(?:mm?|in)/s\S*)", column_title, re.IGNORECASE)
    return (match[1], match[2]) if match else (column_title, None)


def parse_vibration_unit(text: str | None) -> str | None:
    try:
        return parse_unit({"volt": "V", "volts": "V", "gs": "g"}.get(text.lower(), text)) if text else None
    except SignalError:
        return None


def is_unit(text: str) -> bool:
    return (
        bool(parse_vibration_unit(text))
        or text.casefold() in _TIME_UNIT_SECONDS.keys() | _NON_VIBRATION_UNITS
    )


def get_time_unit_seconds(name: str, unit: str | None) -> float | None:
    """Return the seconds per unit of a time column, or None if neither `name` nor `unit` specifies it."""
    words = split_words(unit or "") + split_words(name)[::-1]
    return next((_TIME_UNIT_SECONDS[word] for word in words if word in _TIME_UNIT_SECONDS), None)


def is_time_name(name: str, unit: str | None) -> bool:
    return not _TIME_WORDS.isdisjoint(split_words(name)) or (unit or "").casefold() in _TIME_UNIT_SECONDS


def is_frequency_name(name: str, unit: str | None) -> bool:
    return not {"freq", "frequency", "hz", "khz", "cpm"}.isdisjoint(split_words(f"{name} {unit}"))


def is_non_vibration_name(name: str, unit: str | None) -> bool:
    """Return whether the name or unit identifies another quantity, such as temperature."""
    normalized_name = _normalize_name(name)
    if parse_vibration_unit(unit) not in (None, "V", "mV") or _VIBRATION_PATTERN.search(normalized_name):
        return False
    if (
        (unit or "").casefold() in _NON_VIBRATION_UNITS
        or name.casefold() in _NON_VIBRATION_NAMES
        or _SAMPLE_RATE_PATTERN.fullmatch(normalized_name)
    ):
        return True
    return not _NON_VIBRATION_WORDS.isdisjoint(split_words(name))


def parse_metadata(numeric_fields: Mapping[str, float], text_fields: Mapping[str, str]) -> FileMetadata:
    """Extract metadata from a file's named scalars. A field with conflicting values is left unset."""
    sample_rates, rpm_values = set(), set()
    for name, value in numeric_fields.items():
        normalized_name = _normalize_name(name)
        if _SAMPLE_RATE_PATTERN.fullmatch(normalized_name):
            sample_rates.add(value * 1000 if normalized_name.endswith("khz") else value)
        elif (interval_match := _SAMPLE_INTERVAL_PATTERN.fullmatch(normalized_name)) and value > 0:
            sample_rates.add(float(f"{1 / (value * _TIME_UNIT_SECONDS[interval_match[5] or 's']):.7g}"))
        elif _RPM_PATTERN.fullmatch(normalized_name) and not 0 < value < 10:  # 1.797 is a misread 1,797
            rpm_values.add(value)
    sample_rates = {
        sample_rate
        for sample_rate in sample_rates
        if limits.MIN_SAMPLE_RATE <= sample_rate <= limits.MAX_SAMPLE_RATE
    }
    units = {
        parse_vibration_unit(text)
        for name, text in text_fields.items()
        if _normalize_name(name) in ("unit", "units")
    }
    has_consistent_rate = sample_rates and max(sample_rates) < 1.001 * min(sample_rates)
    return FileMetadata(
        sample_rate=max(sample_rates) if has_consistent_rate else None,
        rpm=rpm_values.pop() if len(rpm_values) == 1 else None,
        unit=units.pop() if len(units) == 1 else None,
    )


def _normalize_name(name: str) -> str:
    return "".join(split_words(name)).replace("μ", "u")
