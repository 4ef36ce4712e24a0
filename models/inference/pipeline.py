"""The only path from a signal to its diagnosis.

The stages run over a batch, on one backend: signal quality, velocity, each front end, and each model's classifier
and novelty detector. All are started before any result is read, so a GPU runs them without waiting for the host.
To add a stage, start it in `_run_stages` and copy its results to `InferenceResult`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from rotorwatch.models.compute.backend import CPU_BACKEND, Backend
from rotorwatch.models.condition.iso_zones import MachineGroup, SupportClass, Zone, classify_iso_zone
from rotorwatch.models.condition.quality import (
    DIAGNOSABLE_STATES,
    SignalQuality,
    check_signal_quality,
    is_below_machine_off_level,
    start_quality_check,
)
from rotorwatch.models.condition.velocity import start_velocity_measurement
from rotorwatch.models.errors import IncompatibleSignalError, InputError
from rotorwatch.models.frontends.base import Frontend, list_windows
from rotorwatch.models.inference.model_batch import ModelBatch
from rotorwatch.models.inference.predictor import Diagnosis, Predictor
from rotorwatch.models.machines.speed import ShaftSpeed
from rotorwatch.models.orders.evidence import Evidence, build_evidence, select_best_window
from rotorwatch.models.orders.window_analysis import WindowAnalysis
from rotorwatch.models.orders.windowing import validate_order_signal
from rotorwatch.models.signals.signal import Signal, Window


@dataclass(frozen=True, slots=True, eq=False)
class LoadedModel:
    """One version of a model, ready for inference."""

    name: str
    version: int
    predictor: Predictor


@dataclass(slots=True, eq=False)
class InferenceRequest:
    """One signal and the models to run on it.

    A signal with a `sensor_id` and no baseline is that sensor's first, and is its own baseline.
    `machine_group` and `support` select the ISO 20816-3 zone limits.
    """

    signal: Signal
    models: Sequence[LoadedModel]
    include_evidence: bool = False
    sensor_id: str | None = None
    machine_group: MachineGroup | None = None
    support: SupportClass | None = None


@dataclass(slots=True, eq=False)
class InferenceResult:
    """`diagnoses` has a key for each model name, with None where the signal quality permits no diagnosis.

    `velocity_rms` is in mm/s. `analysis` is the window that `evidence` describes, from which charts can be drawn.
    """

    request: InferenceRequest
    quality: SignalQuality
    diagnoses: dict[str, Diagnosis | None]
    velocity_rms: float | None = None
    iso_zone: Zone | None = None
    estimated_rpm: float | None = None
    evidence: Evidence | None = None
    analysis: WindowAnalysis | None = None

    @property
    def speed(self) -> ShaftSpeed:
        return ShaftSpeed(self.request.signal.rpm, self.estimated_rpm, self.quality.state == "machine_off")

    def is_valid_for_baseline(self, baseline: tuple[float, ...] | None) -> bool:
        """Return whether the same request with `baseline` would give this result."""
        used_baseline, rms = self.request.signal.baseline, self.quality.rms
        return baseline == used_baseline or (
            not any(model.predictor.spec.relative for model in self.request.models)
            and is_below_machine_off_level(rms, baseline) == is_below_machine_off_level(rms, used_baseline)
        )


def diagnose_batch(
    requests: Sequence[InferenceRequest], backend: Backend = CPU_BACKEND
) -> list[InferenceResult | Exception]:
    """Return a result or an exception for each request. A request that fails does not affect the others.

    A backend other than the CPU cannot give evidence, and raises its own failures. `DeviceRouter` handles both.
    """
    try:
        return _run_stages(requests, backend) if requests else []
    except Exception as error:
        if backend is not CPU_BACKEND:
            raise
        if len(requests) == 1:
            return [error]
    return [diagnose_batch([request])[0] for request in requests]


def diagnose_request(request: InferenceRequest) -> InferenceResult:
    """Run `diagnose_batch` on one request, and raise its exception if it fails."""
    (outcome,) = diagnose_batch([request])
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _run_stages(requests: Sequence[InferenceRequest], backend: Backend) -> list[InferenceResult | Exception]:
    signals = [request.signal for request in requests]
    backend.load_samples([signal.samples for signal in signals])
    collect_qualities = start_quality_check(backend, signals)
    collect_velocities = start_velocity_measurement(backend, signals)
    # The CPU skips the models of an unusable signal. A GPU runs them, which costs less than waiting to find out.
    qualities = collect_qualities() if backend is CPU_BACKEND else None
    models, errors = ModelBatch(backend), {}
    for index, request in enumerate(requests):
        try:
            _add_request(
                models, index, request, not qualities or qualities[index].state in DIAGNOSABLE_STATES
            )
        except InputError as error:
            errors[index] = error.with_traceback(None)  # the traceback would form a cycle with `errors`
    models.run_models()

    qualities, velocities = qualities or collect_qualities(), collect_velocities()
    results = [
        _build_result(request, quality, velocities.get(index))
        for index, (request, quality) in enumerate(zip(requests, qualities, strict=True))
    ]
    for predictor, diagnoses in models.collect_diagnoses():
        for index, diagnosis in diagnoses:
            _record_diagnosis(results[index], predictor, diagnosis)
    for index, rpm in models.collect_shaft_rpm().items():
        if qualities[index].state in DIAGNOSABLE_STATES:
            results[index].estimated_rpm = rpm
    for index, candidates in models.window_analyses.items():
        results[index].analysis = analysis = select_best_window(candidates)
        results[index].evidence = build_evidence(analysis)
    return [errors.get(index, result) for index, result in enumerate(results)] if errors else [*results]


def _add_request(models: ModelBatch, index: int, request: InferenceRequest, is_diagnosable: bool) -> None:
    """Raise `IncompatibleSignalError` if a model cannot read the signal, whatever the signal's quality."""
    if request.signal.is_stopped:
        return
    windows_by_frontend: dict[Frontend, list[Window]] = {}
    for model in request.models:
        if (frontend := model.predictor.frontend) not in windows_by_frontend:
            windows_by_frontend[frontend] = _list_model_windows(model, request)
    if not is_diagnosable:
        return
    if request.include_evidence:
        validate_order_signal(request.signal)
    for model in request.models:
        models.add_capture(index, model.predictor, windows_by_frontend[model.predictor.frontend])
    if request.include_evidence:
        models.request_evidence(index, request.signal)


def _list_model_windows(model: LoadedModel, request: InferenceRequest) -> list[Window]:
    signal, predictor = request.signal, model.predictor
    if predictor.spec.relative and signal.baseline is None and request.sensor_id is not None:
        levels = check_signal_quality(signal).rms
        signal = signal.replace_baseline(tuple(rms or max(levels) or 1.0 for rms in levels))
    try:
        return list_windows(predictor.frontend, predictor.frontend.preprocess_signal(signal))
    except IncompatibleSignalError as error:
        raise IncompatibleSignalError(
            f"The model {model.name!r} cannot diagnose this capture. {error}"
        ) from error


def _build_result(
    request: InferenceRequest, quality: SignalQuality, velocity_rms: float | None
) -> InferenceResult:
    result = InferenceResult(request, quality, {model.name: None for model in request.models})
    if velocity_rms is not None and quality.state in DIAGNOSABLE_STATES:
        result.velocity_rms = velocity_rms
        if request.machine_group and request.support:
            result.iso_zone = classify_iso_zone(velocity_rms, request.machine_group, request.support)
    return result


def _record_diagnosis(result: InferenceResult, predictor: Predictor, diagnosis: Diagnosis) -> None:
    state = result.quality.state
    # Clipping can mask a fault but rarely imitates one, so only a healthy diagnosis is withheld.
    if state == "ok" or (state == "clipped" and not predictor.class_meanings[diagnosis.label].is_healthy):
        for model in result.request.models:
            if model.predictor is predictor:
                result.diagnoses[model.name] = diagnosis
