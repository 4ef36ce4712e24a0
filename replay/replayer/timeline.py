"""The timeline of a replay: scheduled captures, updates and bearing replacements."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rotorwatch.streams.contract.capture import Capture, CaptureMetadata

# Prefix of the sensors that the replayer creates and may reset.
SENSOR_PREFIX = "replay-"


@dataclass(frozen=True, eq=False)
class ScheduledCapture:
    """A capture due at `offset_seconds` on the timeline. Held-out captures follow the last update."""

    offset_seconds: float
    capture: Capture
    label: str | None
    is_held_out: bool = False


@dataclass(frozen=True, eq=False)
class ScheduledUpdate:
    """A model update from recordings that have already been sent as captures."""

    label: str
    recordings: Sequence[Capture]


@dataclass(frozen=True)
class BearingReplacement:
    """The start of a new bearing life, at which the sensor's baseline is reset."""

    sensor: str


TimelineStep = ScheduledCapture | ScheduledUpdate | BearingReplacement


@dataclass(frozen=True, eq=False)
class Timeline:
    """`steps` can be iterated once. `capture_count` and `duration_seconds` are None for an infinite timeline.

    `metadata_by_sensor` is the metadata of each sensor's first capture. `has_stage_labels` means that the labels
    are wear stages.
    """

    title: str
    metadata_by_sensor: Mapping[str, CaptureMetadata]
    steps: Iterable[TimelineStep]
    capture_count: int | None
    duration_seconds: float | None
    min_sample_rate: float
    has_stage_labels: bool = False


def insert_updates(steps: Iterable[TimelineStep], captures_per_update: int) -> Iterator[TimelineStep]:
    """Insert one update per label, after `captures_per_update` of its captures, or at the end if it has fewer."""
    captures_by_label: dict[str, list[Capture]] = {}
    trained_labels = set()
    for step in steps:
        yield step
        if isinstance(step, ScheduledCapture) and step.label is not None and step.label not in trained_labels:
            captures_by_label.setdefault(step.label, []).append(step.capture)
            if len(captures_by_label[step.label]) == captures_per_update:
                trained_labels.add(step.label)
                yield ScheduledUpdate(step.label, captures_by_label.pop(step.label))
    yield from (ScheduledUpdate(label, recordings) for label, recordings in captures_by_label.items())


def build_sensor_name(name: str) -> str:
    """Return a valid sensor name. Truncate a long `name` at the start, because names usually differ at the end."""
    sanitized_name = "".join(
        character if character.isprintable() and character != "/" else "_" for character in name.strip()
    )
    return SENSOR_PREFIX + sanitized_name[-64:]
