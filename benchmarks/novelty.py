"""The evaluations of `benchmarks.alarms` that train models: novelty detection and the regression check."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.inference.predictor import Diagnosis, Predictor
from rotorwatch.models.methods.registry import METHODS
from rotorwatch.models.signals.signal import Recording, Signal
from rotorwatch.models.training.spec_resolution import SpecOverrides, resolve_spec
from rotorwatch.models.training.update import remove_class, update_model
from rotorwatch.replay.datasets import cwru, hit_sm, mfpt, xjtu
from rotorwatch.replay.datasets.dataset_file import DatasetFile
from rotorwatch.replay.datasets.stages import STAGES
from rotorwatch.replay.evaluation.inference import diagnose_signal
from tests.support.training import extract_windows

_TRAINING_FRACTION = 0.6


def split_into_seconds(signal: Signal) -> list[Signal]:
    samples_per_second = round(signal.sample_rate)
    return [
        signal.slice_samples(start, start + samples_per_second)
        for start in range(0, signal.length - samples_per_second + 1, samples_per_second)
    ]


def _split_by_time(dataset_files: Iterable[DatasetFile]) -> tuple[list[Recording], list[Recording]]:
    """Return the first 60% of each recording, and the remainder."""
    training_recordings, test_recordings = [], []
    for dataset_file in dataset_files:
        signal, label = dataset_file.load_signal(), dataset_file.label or ""
        split_index = round(_TRAINING_FRACTION * signal.length)
        training_recordings.append(Recording(label, signal.slice_samples(0, split_index)))
        test_recordings.append(Recording(label, signal.slice_samples(split_index, signal.length)))
    return training_recordings, test_recordings


def _create_untrained_model(method: str, recordings: Sequence[Recording]) -> Model:
    return Model(resolve_spec(SpecOverrides(method=method), recordings))


def _train_model(method: str, recordings: Sequence[Recording]) -> Model:
    return update_model(_create_untrained_model(method, recordings), recordings).model


def _diagnose_captures(predictor: Predictor, signal: Signal, is_one_second: bool) -> list[Diagnosis | None]:
    captures = split_into_seconds(signal) if is_one_second else extract_windows(predictor, signal)
    return [diagnose_signal(predictor, capture) for capture in captures]


def _compute_novel_fraction(diagnoses: Sequence[Diagnosis | None]) -> float:
    """Return the fraction flagged as novel. A withheld diagnosis flags nothing, so it is a missed detection."""
    return float(np.mean([diagnosis is not None and diagnosis.is_novel for diagnosis in diagnoses]))


def _evaluate_leave_one_class_out(model: Model, test_recordings: Sequence[Recording]) -> str:
    # Removing a class gives the same novelty statistics as never training on it, and avoids retraining.
    predictors = {label: Predictor(remove_class(model, label).model) for label in model.classes}
    summaries = []
    for name, is_one_second in (("one second", True), ("one window", False)):
        known: list[Diagnosis | None] = []
        held_out: dict[str, list[Diagnosis | None]] = {label: [] for label in model.classes}
        for (label, predictor), recording in product(predictors.items(), test_recordings):
            group = held_out[label] if recording.label == label else known
            group.extend(_diagnose_captures(predictor, recording.signal, is_one_second))
        detection_rates = {label: _compute_novel_fraction(group) for label, group in held_out.items()}
        worst_label = min(detection_rates, key=detection_rates.__getitem__)
        withheld_count = sum(group.count(None) for group in (known, *held_out.values()))
        summaries.append(
            f"{name}: {np.mean(list(detection_rates.values())):.1%} of held-out "
            f"(worst {worst_label}, {detection_rates[worst_label]:.0%}), "
            f"{_compute_novel_fraction(known):.1%} of known, {withheld_count} withheld"
        )
    return "; ".join(summaries)


def evaluate_novelty_detection(data_directory: Path, xjtu_directory: Path) -> Iterator[str]:
    """Captures flagged as novel, holding out each class in turn. Trained on each recording's first 60%."""
    drive_end_files = cwru.list_drive_end_files(data_directory / "cwru")
    training_recordings, test_recordings = _split_by_time(drive_end_files)
    _, two_hp_recordings = _split_by_time(cwru.list_drive_end_files(data_directory / "cwru", load=2))
    for method in METHODS:
        model = _train_model(method, training_recordings)
        yield f"CWRU drive end, {method}, same load: {_evaluate_leave_one_class_out(model, test_recordings)}"
        yield f"CWRU drive end, {method}, 0 to 2 hp: {_evaluate_leave_one_class_out(model, two_hp_recordings)}"
    cwru_files = cwru.list_files(data_directory / "cwru")
    drive_end_paths = {dataset_file.path for dataset_file in drive_end_files}
    fan_end_files = [replace(file, label=file.group) for file in cwru_files if file.group.startswith("fan")]
    files_by_dataset = {
        "CWRU drive end, by fault type": [file for file in cwru_files if file.path in drive_end_paths],
        "CWRU fan end": fan_end_files,
        "MFPT": mfpt.list_files(data_directory / "mfpt"),
        "HIT-SM, by fault type": hit_sm.list_files(data_directory / "hit-sm"),
    }
    for name, dataset_files in files_by_dataset.items():
        training_recordings, test_recordings = _split_by_time(dataset_files)
        model = _train_model("asbr-ridge", training_recordings)
        yield f"{name}, asbr-ridge: {_evaluate_leave_one_class_out(model, test_recordings)}"


def evaluate_regression_check(data_directory: Path, xjtu_directory: Path) -> Iterator[str]:
    """Correct updates of one class each, then each class's recordings again under a wrong new label."""
    dataset_files = xjtu.list_files(xjtu_directory)
    xjtu_recordings = [
        Recording(dataset_file.label or "", dataset_file.load_signal()) for dataset_file in dataset_files
    ]
    training_recordings, test_recordings = _split_by_time(cwru.list_drive_end_files(data_directory / "cwru"))
    stage_updates = [
        [recording for recording in xjtu_recordings if recording.label == stage] for stage in STAGES
    ]
    class_updates = [[recording] for recording in training_recordings]
    later_updates = [[recording] for recording in test_recordings]
    for method in ("asbr-ridge", "asbr"):
        for name, updates, mislabeling_cases in (
            ("XJTU-SY stages", stage_updates, {"the same": stage_updates}),
            ("CWRU classes", class_updates, {"the same": class_updates, "later": later_updates}),
        ):
            model = _create_untrained_model(method, [recording for update in updates for recording in update])
            rejected_count = 0
            for update in updates:
                update_result = update_model(model, update)
                model, rejected_count = update_result.model, rejected_count + bool(update_result.regressions)
            yield f"{name}, {method}: {rejected_count} of {len(updates) - 1} correct updates rejected"
            for case_name, repeated_updates in mislabeling_cases.items():
                results = [
                    update_model(
                        model, [replace(recording, label="mistake") for recording in repeated_update]
                    )
                    for repeated_update in repeated_updates
                ]
                accepted_recalls = [
                    update_result.recall[repeated_update[0].label].after or 0.0
                    for update_result, repeated_update in zip(results, repeated_updates, strict=True)
                    if not update_result.regressions
                ]
                rejection_summary = (
                    f"{len(repeated_updates) - len(accepted_recalls)} of {len(repeated_updates)} rejected"
                )
                recall_summary = (
                    f"; recall after accepted updates: {np.round(sorted(accepted_recalls), 2)}"
                    if accepted_recalls
                    else ""
                )
                yield f"{name}, {method}, {case_name} recordings relabeled: {rejection_summary}{recall_summary}"
