"""Diagnose files without a service, using the same inference pipeline."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from rotorwatch.models.artifacts.builtin import BUILTIN_NAME, BUILTIN_PATH
from rotorwatch.models.errors import IncompatibleSignalError, InputError
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.inference.pipeline import (
    InferenceRequest,
    InferenceResult,
    LoadedModel,
    diagnose_request,
)
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.signals.signal import Signal
from rotorwatch.output.diagnosis_text import format_diagnosis_details, format_diagnosis_summary
from rotorwatch.streams.conversion import build_signal
from rotorwatch.streams.files.read_options import ReadOptions
from rotorwatch.streams.responses.diagnoses import build_response


@dataclass(frozen=True)
class OutputOptions:
    """`plot_path` is an image file, or with `has_multiple_files` a directory for one image per input file."""

    as_json: bool
    include_evidence: bool
    plot_path: Path | None
    has_multiple_files: bool


def load_offline_model(path: Path | None) -> LoadedModel:
    name, path = (BUILTIN_NAME, BUILTIN_PATH) if path is None else (path.stem, path)
    return LoadedModel(name, 1, Predictor(load_model(path.read_bytes())))


class FileDiagnoser:
    def __init__(self, model: LoadedModel, read_options: ReadOptions, output_options: OutputOptions) -> None:
        self._model, self._read_options, self._output_options = model, read_options, output_options
        self._uses_order_features = model.predictor.uses_order_features
        self._used_plot_names: set[str] = set()

    def diagnose_file(self, path: Path) -> str:
        """Return the output text for `path`. Any `InputError` includes the path."""
        signal = build_signal(self._read_options.read_capture(path))
        try:
            result = self._diagnose_signal(signal)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        response = build_response(result)
        title = f"{path}: {format_diagnosis_summary(response)}"
        if self._output_options.plot_path is not None:
            from rotorwatch.output.plot import save_plot  # matplotlib takes 0.5 s to import

            plot_path = self._allocate_plot_path(self._output_options.plot_path, path)
            save_plot(signal, result.analysis, title, plot_path)
        if self._output_options.as_json:
            return msgspec.json.encode({"file": str(path), **msgspec.to_builtins(response)}).decode()
        return "\n  ".join([title, *format_diagnosis_details(response)])

    def _diagnose_signal(self, signal: Signal) -> InferenceResult:
        if self._uses_order_features:
            _require_rpm_and_bearing(signal)
        include_evidence = self._output_options.include_evidence or (
            self._uses_order_features and not self._output_options.as_json
        )
        return diagnose_request(InferenceRequest(signal, [self._model], include_evidence))

    def _allocate_plot_path(self, plot_path: Path, input_path: Path) -> Path:
        if not (self._output_options.has_multiple_files or plot_path.is_dir()):
            return plot_path
        name, suffix_number = input_path.stem, 1
        while name in self._used_plot_names:  # the same file name in different directories
            name = f"{input_path.stem}-{(suffix_number := suffix_number + 1)}"
        self._used_plot_names.add(name)
        return plot_path / f"{name}.png"


def _require_rpm_and_bearing(signal: Signal) -> None:
    required_values = (
        (signal.rpm, "the running speed with --rpm"),
        (signal.bearing, "the bearing with --bearing (a name such as 6205, or bpfi=5.415,bpfo=3.585)"),
    )
    if missing_hints := [hint for value, hint in required_values if value is None]:
        raise IncompatibleSignalError(
            f"The file lacks required metadata. Specify {', and '.join(missing_hints)}."
        )
