"""A dataset prepared for a class-incremental evaluation: split, windowed and encoded as features."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.errors import IncompatibleSignalError
from rotorwatch.models.features.sets import FeatureSet
from rotorwatch.models.frontends.base import encode_signals, split_windows
from rotorwatch.models.frontends.waveform import WaveformFrontend
from rotorwatch.models.methods.base import Examples
from rotorwatch.models.signals.signal import Signal
from rotorwatch.replay.datasets.dataset_file import DatasetError

SplitName = Literal["training", "validation", "test"]


@dataclass(frozen=True, eq=False)
class SplitSegment:
    """A signal segment that belongs entirely to one split. `source_name` identifies it in error messages."""

    split: SplitName
    label: str
    signal: Signal
    source_name: str


@dataclass(frozen=True, eq=False)
class ClassIncrementalScenario:
    """`classes` are trained one at a time, in order. `has_stage_labels` marks them as wear stages.

    `examples` holds each split in two feature sets: `log-shape` and the paper's.
    """

    title: str
    classes: tuple[str, ...]
    has_stage_labels: bool
    spec: ModelSpec
    examples: Mapping[tuple[FeatureSet, SplitName], Examples]
    note: str = ""

    def count_windows(self, split: SplitName) -> int:
        return len(self.examples["log-shape", split])


def select_examples(examples: Examples, selection: np.typing.NDArray[np.bool_ | np.int64]) -> Examples:
    return Examples(examples.inputs[selection], examples.labels[selection])


def build_scenario(
    title: str,
    classes: Sequence[str],
    spec: ModelSpec,
    segments: Iterable[SplitSegment],
    *,
    has_stage_labels: bool = False,
    note: str = "",
) -> ClassIncrementalScenario:
    """Encode `segments` as the service would, one at a time, so that the dataset need not fit in memory."""
    feature_sets: tuple[FeatureSet, ...] = ("log-shape", "23" if has_stage_labels else "92")
    encoders = {feature_set: WaveformFrontend.from_spec(spec, feature_set) for feature_set in feature_sets}
    inputs: dict[tuple[FeatureSet, SplitName], list[Float32Array]] = defaultdict(list)
    labels: dict[SplitName, list[int]] = {"training": [], "validation": [], "test": []}
    frontend = encoders["log-shape"]
    for segment in segments:
        try:
            windows = split_windows(frontend, frontend.preprocess_signal(segment.signal))
        except IncompatibleSignalError as error:
            raise DatasetError(
                f"The {segment.split} split of {segment.source_name} cannot be used. {error}"
            ) from error
        labels[segment.split] += [classes.index(segment.label)] * len(windows)
        for feature_set, encoder in encoders.items():
            inputs[feature_set, segment.split] += [encode_signals(encoder, windows)[0]]
    for split in ("training", "test"):
        if missing_labels := [label for index, label in enumerate(classes) if index not in labels[split]]:
            raise DatasetError(
                f"{missing_labels[0]!r} has no windows in the {split} split. Add recordings of it."
            )
    examples = {
        (feature_set, split): Examples(
            np.concatenate(inputs[feature_set, split] or [inputs[feature_set, "test"][0][:0]]),
            np.array(class_indices, dtype=np.int64),
        )
        for feature_set in feature_sets
        for split, class_indices in labels.items()
    }
    return ClassIncrementalScenario(title, tuple(classes), has_stage_labels, spec, examples, note)


def split_signal_by_time(label: str, signal: Signal, source_name: str) -> list[SplitSegment]:
    """Split a recording 60/20/20 by time into training, validation and test segments, before windowing."""
    validation_start, test_start = signal.length * 3 // 5, signal.length * 4 // 5
    template = SplitSegment("training", label, signal, source_name)
    return [
        replace(template, signal=signal.slice_samples(0, validation_start)),
        replace(template, split="validation", signal=signal.slice_samples(validation_start, test_start)),
        replace(template, split="test", signal=signal.slice_samples(test_start, signal.length)),
    ]


def assign_sequential_splits(item_count: int) -> list[SplitName]:
    """Split `item_count` consecutive items 60/20/20. Test gets at least one of 2, and validation one of 3."""
    test_count = max(round(item_count / 5), int(item_count > 1))
    validation_count = max(round(item_count / 5), int(item_count > 2))
    sizes: dict[SplitName, int] = {
        "training": item_count - validation_count - test_count,
        "validation": validation_count,
        "test": test_count,
    }
    return [split for split, size in sizes.items() for _ in range(size)]


def assign_stratified_splits(strata: Sequence[tuple[str, str]], seed: int) -> list[SplitName]:
    """Apply the paper's XJTU-SY split: a random 60/20/20 split within each (condition, stage) stratum."""
    rng = np.random.default_rng(seed)
    split_by_index: dict[int, SplitName] = {}
    for stratum in sorted(set(strata)):
        member_indices = rng.permutation(
            [index for index, item_stratum in enumerate(strata) if item_stratum == stratum]
        )
        split_by_index |= zip(
            member_indices.tolist(), assign_sequential_splits(len(member_indices)), strict=True
        )
    return [split_by_index[index] for index in range(len(strata))]
