"""The options for reading a file, shared by the CLI and the data sets."""

from dataclasses import dataclass, replace
from pathlib import Path

from rotorwatch.models.signals.signal import validate_signal_metadata
from rotorwatch.streams.contract.capture import Capture
from rotorwatch.streams.files.parsed_file import FileMetadata
from rotorwatch.streams.files.reader import read_capture


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `read_capture`. They supply or override the file's metadata."""

    channel: tuple[str, ...] = ()
    sample_rate: float | None = None
    rpm: float | None = None
    bearing: str | dict[str, float] | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        # Validate early, so that an invalid option raises one error instead of failing every file.
        validate_signal_metadata(self.rpm, self.bearing, self.unit)

    @classmethod
    def from_rig_metadata(cls, rig_metadata: FileMetadata, rpm: float, *channel: str) -> "ReadOptions":
        return cls(channel, rig_metadata.sample_rate, rpm, rig_metadata.bearing, rig_metadata.unit)

    def merge_defaults(self, defaults: "ReadOptions") -> "ReadOptions":
        """Return these options, with unset fields taken from `defaults`."""
        overrides = {name: value for name, value in vars(self).items() if value not in (None, ())}
        return replace(defaults, **overrides)

    def read_capture(self, path: Path) -> Capture:
        return read_capture(path, **vars(self))
