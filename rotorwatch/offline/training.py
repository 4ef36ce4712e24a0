"""Train a model file without a service, using the same training code."""

from collections.abc import Collection, Sequence
from pathlib import Path

import typer

from rotorwatch.models.artifacts.builtin import BUILTIN_NAME, BUILTIN_PATH
from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.artifacts.serialization import serialize_model
from rotorwatch.models.errors import InputError, TrainingError
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.quality_filter import filter_by_signal_quality
from rotorwatch.models.training.spec_resolution import SpecOverrides, resolve_spec, validate_spec_unchanged
from rotorwatch.models.training.update import update_model
from rotorwatch.options import broadcast_labels
from rotorwatch.output.tables import open_progress_bar, print_recall_table
from rotorwatch.replay.datasets.dataset_file import DatasetFile, print_to_stderr
from rotorwatch.replay.datasets.discovery import open_source
from rotorwatch.streams.files.read_options import ReadOptions
from rotorwatch.streams.responses.training import convert_recalls


def load_training_recordings(
    source_paths: list[Path],
    labels: list[str] | None,
    read_options: ReadOptions,
    accepted_states: Collection[str],
) -> list[Recording]:
    """Load files with the given `labels`, or without `labels`, directories whose layout defines them."""
    if labels:
        labeled_paths = zip(source_paths, broadcast_labels(source_paths, labels), strict=True)
        dataset_files = [
            DatasetFile(path, label, label, read_options=read_options) for path, label in labeled_paths
        ]
    else:
        dataset_files = [
            segment.dataset_file
            for source_path in source_paths
            for segment in open_source(source_path, read_options, None, print_to_stderr).segments
        ]
    recordings: list[Recording] = []
    for dataset_file in dataset_files:
        if dataset_file.label is None:
            raise InputError(
                f"{dataset_file.path} has no label. Use --label, or move it to a directory named after its class."
            )
        try:
            signals = [dataset_file.load_signal()]
            recordings += filter_by_signal_quality(dataset_file.label, signals, accepted_states)[0]
        except TrainingError as error:
            raise TrainingError(f"{dataset_file.path}: {error}") from error
    return recordings


def train_model_file(
    recordings: Sequence[Recording],
    overrides: SpecOverrides,
    base_model_path: Path | None,
    device: str,
    output_path: Path,
) -> None:
    if base_model_path is None:
        model = Model(resolve_spec(overrides, recordings))
    else:
        is_builtin = base_model_path == Path(BUILTIN_NAME) and not base_model_path.is_file()
        model = load_model((BUILTIN_PATH if is_builtin else base_model_path).read_bytes())
        validate_spec_unchanged(overrides, model.spec)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with open_progress_bar("Training") as on_progress:
        update_result = update_model(model, recordings, device, on_progress)
    print_recall_table(convert_recalls(update_result.recall))
    # `output_path` may be the base model, so never overwrite it with a regressed or partially written model.
    not_promoted_path = output_path.with_suffix(f".held-back{output_path.suffix}")
    destination_path = not_promoted_path if update_result.regressions else output_path
    temporary_path = destination_path.with_name(f"{destination_path.name}.part")
    temporary_path.write_bytes(serialize_model(update_result.model))
    temporary_path.replace(destination_path)
    if update_result.regressions:
        regressions_text = " ".join(map(str, update_result.regressions))
        raise InputError(f"{regressions_text} The model was written to {destination_path} instead.")
    typer.echo(f"Wrote {output_path}. Serve it with: rotorwatch models push NAME {output_path}")
