"""The parameters and recordings of an update job, and their serialized form in Redis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.spec_resolution import SpecOverrides, resolve_spec, validate_spec_unchanged
from rotorwatch.service.errors import ConflictError
from rotorwatch.service.identifiers import parse_model_reference
from rotorwatch.service.store.models import ModelStore
from rotorwatch.service.store.versions import ModelRecord
from rotorwatch.streams.contract.capture import decode_capture, encode_capture
from rotorwatch.streams.contract.models import ModelVersion, OptionValue
from rotorwatch.streams.conversion import build_capture, build_signal
from rotorwatch.streams.responses.training import parse_spec


class RequestedSpec(msgspec.Struct, frozen=True):
    """The stored form of `SpecOverrides`. The field order is part of a job's idempotency fingerprint."""

    method: str | None = None
    budget: int | None = None
    sample_rate: float | None = None
    window: int | None = None
    relative: bool | None = None
    seed: int | None = None
    options: Mapping[str, OptionValue] = {}

    def to_overrides(self) -> SpecOverrides:
        return SpecOverrides(
            method=self.method,
            budget=self.budget,
            sample_rate=self.sample_rate,
            window=self.window,
            relative=self.relative,
            seed=self.seed,
            options=self.options,
        )


class UpdateParameters(msgspec.Struct, frozen=True):
    """Train `model`, forking it from `source` if it is new, or remove `class_to_remove` from it."""

    model: str
    source: str | None = None
    requested_spec: RequestedSpec = msgspec.field(default_factory=RequestedSpec, name="choices")
    class_to_remove: str | None = msgspec.field(default=None, name="remove")


@dataclass(frozen=True)
class ParentVersion:
    """The version that an update starts from."""

    name: str
    version: ModelVersion

    def __str__(self) -> str:
        return f"{self.name}@{self.version.version}"


def serialize_job_input(parameters: UpdateParameters, recordings: Sequence[Recording]) -> list[bytes]:
    header = msgspec.json.encode([parameters, [recording.label for recording in recordings]])
    return [header, *(encode_capture(build_capture(recording.signal)) for recording in recordings)]


def deserialize_job_input(parts: Sequence[bytes]) -> tuple[UpdateParameters, list[Recording]]:
    parameters, labels = msgspec.json.decode(parts[0], type=tuple[UpdateParameters, list[str]])
    signals = (build_signal(decode_capture(message)) for message in parts[1:])
    return parameters, [Recording(label, signal) for label, signal in zip(labels, signals, strict=True)]


async def find_parent_version(
    store: ModelStore, parameters: UpdateParameters, record: ModelRecord | None
) -> ParentVersion | None:
    """Return the model's active version if it exists, otherwise its fork source, otherwise None."""
    source = None if parameters.source is None else parse_model_reference(parameters.source)
    if record is not None:
        if source is not None and source.name != record.source:
            raise ConflictError(
                f"Model {parameters.model!r} exists and is not a fork of {source.name!r}. "
                "Omit `from` to train it, or use a new name."
            )
        return ParentVersion(record.name, record.get_version(None))
    if parameters.class_to_remove is not None:
        return ParentVersion(parameters.model, (await store.get_record(parameters.model)).get_version(None))
    await store.check_capacity()
    if source is None:
        return None
    source_record = await store.get_record(source.name)
    return ParentVersion(source.name, source_record.get_version(source.version))


def build_untrained_model(
    parameters: UpdateParameters, parent: ParentVersion | None, recordings: Sequence[Recording]
) -> Model:
    """Return a model with the spec and classes that the update starts from, but no trained state."""
    overrides = parameters.requested_spec.to_overrides()
    if parent is None:
        return Model(resolve_spec(overrides, recordings))
    spec = parse_spec(parent.version.spec)
    validate_spec_unchanged(overrides, spec)
    return Model(spec, parent.version.classes)
