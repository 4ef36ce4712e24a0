"""Errors that a user can act on. Each message states the cause and the remedy."""


class InputError(ValueError):
    """Invalid input from the caller."""


class SignalError(InputError):
    """The samples or their metadata do not form a valid signal."""


class IncompatibleSignalError(InputError):
    """A valid signal that does not meet a model's input requirements."""


class SampleRateTooLowError(IncompatibleSignalError):
    """A signal sampled below the fixed sample rate of a waveform model."""


class TrainingError(InputError):
    """An update that cannot be trained as requested."""


class ModelFileError(InputError):
    """A model file that is corrupt, in another format, or of an unsupported version."""
