"""Model records, and the storage form of a version: a manifest and content-addressed tensors."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from rotorwatch.models.artifacts.checksum import compute_tensor_digest
from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.artifacts.serialization import Header, from_header_and_tensors, to_header_and_tensors
from rotorwatch.service.errors import NotFoundError
from rotorwatch.streams.contract.models import ModelVersion, Recall, VersionOrigin
from rotorwatch.streams.responses.training import convert_spec


class ModelRecord(msgspec.Struct, frozen=True):
    """`source` names the model it was forked from. The newest version is never pruned."""

    name: str
    active: int
    versions: tuple[ModelVersion, ...]
    source: str | None = None

    def get_version(self, number: int | None) -> ModelVersion:
        """Return version `number`, or the active version if `number` is None."""
        requested_number = self.active if number is None else number
        for version in self.versions:
            if version.version == requested_number:
                return version
        available_numbers = ", ".join(str(version.version) for version in self.versions)
        raise NotFoundError(
            f"Model {self.name!r} has no version {number}. Available versions: {available_numbers}."
        )


class TensorEntry(msgspec.Struct, frozen=True, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    digest: str


class Manifest(msgspec.Struct, frozen=True):
    """A model file's header, with tensors referenced by digest so that versions can share them."""

    header: Header
    tensors: dict[str, TensorEntry]

    def build_model(self, blobs: Mapping[str, bytes], *, include_windows: bool) -> Model:
        tensors = {
            name: np.frombuffer(blobs[entry.digest], entry.dtype).reshape(entry.shape).copy()
            for name, entry in self.tensors.items()
            if entry.digest in blobs
        }
        return from_header_and_tensors(self.header, tensors, include_windows=include_windows)


@dataclass(frozen=True, eq=False)
class PendingVersion:
    """A serialized version that has not been assigned a number yet."""

    version: ModelVersion
    manifest: bytes
    blobs: dict[str, bytes]


def serialize_version(
    model: Model,
    origin: VersionOrigin,
    parent: str | None = None,
    recall: Mapping[str, Recall] | None = None,
    *,
    not_promoted: bool = False,
) -> PendingVersion:
    header, tensors = to_header_and_tensors(model)
    entries = {
        name: TensorEntry(tensor.dtype.str, tensor.shape, compute_tensor_digest(tensor))
        for name, tensor in tensors.items()
    }
    manifest = msgspec.json.encode(Manifest(header, entries), order="deterministic")
    labels = [exemplar.label for exemplar in model.exemplars]
    version = ModelVersion(
        digest=compute_tensor_digest(np.frombuffer(manifest, np.uint8)),
        origin=origin,
        parent=parent,
        created=time.time(),
        spec=convert_spec(model.spec),
        classes=model.classes,
        exemplars=len(labels),
        exemplars_by_class={label: labels.count(label) for label in model.classes},
        exemplar_bytes=sum(window.signal.samples.nbytes for window in model.exemplars),
        validation=len(model.validation),
        validation_bytes=sum(window.signal.samples.nbytes for window in model.validation),
        state_bytes=model.state_bytes,
        recall=dict(recall or {}),
        held_back=not_promoted,
    )
    blobs = {entries[name].digest: tensor.tobytes() for name, tensor in tensors.items()}
    return PendingVersion(version, manifest, blobs)
