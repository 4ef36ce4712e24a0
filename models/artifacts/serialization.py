"""Conversion between a model, its header and tensors, and a safetensors file."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from rotorwatch.models.artifacts.checksum import compute_model_checksum
from rotorwatch.models.artifacts.model import TRAINING_HASH_SUFFIX, Model
from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import StateDict
from rotorwatch.models.errors import ModelFileError
from rotorwatch.models.machines.labels import ClassOverride
from rotorwatch.models.signals.signal import Recording, parse_label, parse_signal

FORMAT = "rotorwatch"
FORMAT_VERSION = 1
# The layout of `rotorwatch.models.orders.feature_map`. Increment it when a column moves or changes meaning:
# the weights of an order model are valid for one layout only. A file without the key has version 1.
FEATURE_MAP_VERSION = 1
Header = dict[str, str]

_WINDOW_SETS = ("exemplars", "validation")
# The novelty statistics and the training hashes share one prefix in the file. The suffix marks the hashes.
_NOVELTY_PREFIX = "familiarity/"


def to_header_and_tensors(model: Model) -> tuple[Header, StateDict]:
    """Flatten a model. Each window is a separate tensor, so that a store can deduplicate across versions."""
    spec = model.spec
    metadata = {
        "format_version": FORMAT_VERSION,
        "classes": model.classes,
        "taught": model.recording_counts,
        "sample_rate": spec.sample_rate,
        "window": spec.window,
        "channels": spec.channels,
        "unit": spec.unit,
        "budget": spec.budget,
        "seed": spec.seed,
        "preprocessing": {"relative": spec.relative, **spec.options},
        "exemplars": [_build_window_metadata(window) for window in model.exemplars],
        "validation": [_build_window_metadata(window) for window in model.validation],
    }
    if spec.options.get("input") == "orders":
        metadata["feature_map_version"] = FEATURE_MAP_VERSION
    if class_overrides := _encode_class_overrides(model.class_overrides):
        metadata["class_overrides"] = class_overrides
    header = {"format": FORMAT, "method": spec.method} | {k: json.dumps(v) for k, v in metadata.items()}
    tensors = {f"state/{name}": tensor for name, tensor in model.state.items()}
    for state in (model.novelty_statistics, model.training_hashes):
        tensors |= {_NOVELTY_PREFIX + name: tensor for name, tensor in state.items()}
    for window_set in _WINDOW_SETS:
        tensors |= {
            f"{window_set}/{i}": window.signal.samples for i, window in enumerate(getattr(model, window_set))
        }
    return header, {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}


def select_inference_tensor_names(names: Iterable[str]) -> list[str]:
    return [name for name in names if name == "exemplars/0" or not name.startswith(_WINDOW_SETS)]


def from_header_and_tensors(header: Header, tensors: StateDict, *, include_windows: bool = True) -> Model:
    """Rebuild a model.

    If `include_windows` is false, only the tensors of `select_inference_tensor_names` are read, and the model
    has one exemplar, for warm-up.
    """
    _validate_format(header)
    options = json.loads(header["preprocessing"])
    if options.get("input") == "orders":
        _validate_feature_map_version(header)
    spec = ModelSpec(
        method=header["method"],
        relative=bool(options.pop("relative")),
        options=options,
        **{
            key: json.loads(header[key])
            for key in ("sample_rate", "window", "channels", "unit", "budget", "seed")
        },
    )
    novelty_tensors = _select_tensors_by_prefix(tensors, _NOVELTY_PREFIX)
    training_hashes = {k: v for k, v in novelty_tensors.items() if k.endswith(TRAINING_HASH_SUFFIX)}
    return Model(
        spec,
        classes=tuple(parse_label(label) for label in json.loads(header["classes"])),
        recording_counts=tuple(int(count) for count in json.loads(header["taught"])),
        state=_select_tensors_by_prefix(tensors, "state/"),
        novelty_statistics={k: v for k, v in novelty_tensors.items() if k not in training_hashes},
        training_hashes=training_hashes,
        exemplars=_read_windows(header, tensors, "exemplars", None if include_windows else 1),
        validation=_read_windows(header, tensors, "validation", None if include_windows else 0),
        class_overrides=_read_class_overrides(header),
    )


def serialize_model(model: Model, *, float16_windows: bool = False) -> bytes:
    """Encode a model file. `float16_windows` halves the size of the exemplars and validation windows."""
    header, tensors = to_header_and_tensors(model)
    if float16_windows:
        tensors = {k: v.astype(np.float16) if k.startswith(_WINDOW_SETS) else v for k, v in tensors.items()}
    return safetensors.numpy.save(
        dict(tensors), header | {"checksum": compute_model_checksum(header, tensors)}
    )


def read_header_and_tensors(data: bytes) -> tuple[Header, StateDict]:
    """Parse a model file, and verify its format and checksum."""
    try:
        tensors = safetensors.numpy.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).get("__metadata__") or {}
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"This is not a whole safetensors file ({error}). Use a file from `rotorwatch train` or "
            "`rotorwatch models pull`."
        ) from error
    _validate_format(header)
    if header.pop("checksum", None) != compute_model_checksum(header, tensors):
        raise ModelFileError("The model file is damaged: its checksum does not match. Copy it again.")
    return header, tensors


def _validate_format(header: Header) -> None:
    if header.get("format") != FORMAT:
        raise ModelFileError(
            "This safetensors file is not a rotorwatch model. Use a file from `rotorwatch train` or "
            "`rotorwatch models pull`."
        )
    if header.get("format_version") != str(FORMAT_VERSION):
        raise ModelFileError(
            f"The model has format version {header.get('format_version')}, and this release reads "
            f"{FORMAT_VERSION}. Upgrade rotorwatch."
        )


def _validate_feature_map_version(header: Header) -> None:
    if (feature_map_version := header.get("feature_map_version", "1")) != str(FEATURE_MAP_VERSION):
        raise ModelFileError(
            f"The model has feature map version {feature_map_version[:40]}, and this release computes "
            f"version {FEATURE_MAP_VERSION}. Upgrade rotorwatch, or train the model again."
        )


def _encode_class_overrides(class_overrides: Mapping[str, ClassOverride]) -> dict[str, dict[str, Any]]:
    """Omit unset fields, and sort by label so that equal models have equal headers."""
    return {
        label: {name: value for name, value in asdict(override).items() if value is not None}
        for label, override in sorted(class_overrides.items())
        if override != ClassOverride()
    }


def _read_class_overrides(header: Header) -> dict[str, ClassOverride]:
    fields_by_label = json.loads(header.get("class_overrides", "{}"))
    return {label: ClassOverride(**fields) for label, fields in fields_by_label.items()}


def _build_window_metadata(window: Recording) -> dict[str, Any]:
    signal = window.signal
    return {
        "label": window.label,
        "sample_rate": signal.sample_rate,
        "rpm": signal.rpm,
        "bearing": signal.bearing and asdict(signal.bearing),
        "unit": signal.unit,
        "baseline": signal.baseline,
    }


def _read_windows(
    header: Header, tensors: StateDict, window_set: str, max_count: int | None
) -> tuple[Recording, ...]:
    return tuple(
        Recording(
            metadata.pop("label"), parse_signal(tensors[f"{window_set}/{i}"].astype(np.float32), **metadata)
        )
        for i, metadata in enumerate(json.loads(header[window_set])[:max_count])
    )


def _select_tensors_by_prefix(tensors: StateDict, prefix: str) -> Mapping[str, Any]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
