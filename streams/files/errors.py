"""Errors from reading a file. `read_capture` prefixes each message with the filename."""

from rotorwatch.models.errors import InputError


class FileError(InputError):
    """The file is corrupt, ambiguous, too large or in an unsupported format."""


class MissingSampleRateError(FileError):
    """Neither the caller nor the file specifies a sample rate."""


class ChannelError(FileError):
    """A channel selection is required, or the requested one is invalid."""
