"""Models and their versions. `ModelVersion` and its members are also stored in Redis."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from rotorwatch.streams.contract.charts import MinMaxWaveform

OptionValue = str | int | float | bool
VersionOrigin = Literal["built-in", "upload", "fork", "update", "removal"]


class Spec(msgspec.Struct, frozen=True):
    """The settings fixed when a model is created. `sample_rate` and `channels` are null if it accepts any.

    A `relative` model divides each channel by the sensor's baseline RMS. `options` are specific to `method`.
    """

    method: str
    sample_rate: float | None
    window: int
    channels: int | None
    unit: str | None = None
    budget: int = 100
    relative: bool = False
    seed: int = 0
    options: Mapping[str, OptionValue] = {}


class Recall(msgspec.Struct, frozen=True):
    """One class's recall on the validation windows, before and after an update. Null if not measurable."""

    before: float | None
    after: float | None
    windows: int


class ModelVersion(msgspec.Struct, frozen=True, kw_only=True):
    """`parent` is the version it was derived from, as `name@n`. `recall` is measured on its validation windows."""

    version: int = 0
    digest: str
    origin: VersionOrigin
    parent: str | None
    created: float
    spec: Spec
    classes: tuple[str, ...]
    exemplars: int
    exemplars_by_class: dict[str, int]
    exemplar_bytes: int
    validation: int
    validation_bytes: int
    state_bytes: int
    recall: dict[str, Recall]
    held_back: bool


class ModelView(msgspec.Struct):
    """The active version of a model. `versions` lists the retained version numbers, and `history` their details."""

    name: str
    method: str
    version: int
    versions: list[int]
    classes: tuple[str, ...]
    exemplars: int
    budget: int
    validation: int
    exemplar_bytes: int
    validation_bytes: int
    state_bytes: int
    sample_rate: float | None
    window: int
    channels: int | None
    unit: str | None
    relative: bool
    options: Mapping[str, OptionValue]
    source: str | None = msgspec.field(name="from")
    history: tuple[ModelVersion, ...] = ()


class ModelList(msgspec.Struct):
    models: list[ModelView]


class ExemplarView(msgspec.Struct):
    label: str
    sample_rate: float
    rpm: float | None
    waveform: MinMaxWaveform


class ExemplarList(msgspec.Struct):
    exemplars: list[ExemplarView]


class ActivationRequest(msgspec.Struct, forbid_unknown_fields=True):
    version: int
