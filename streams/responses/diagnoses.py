"""The response to a capture, built from the pipeline's result."""

import msgspec

from rotorwatch.models.inference.pipeline import InferenceResult
from rotorwatch.models.orders import evidence as order_evidence
from rotorwatch.streams.contract.diagnoses import (
    Band,
    ConditionIndicators,
    DiagnosisResponse,
    Evidence,
    FaultEvidence,
    Line,
    ModelDiagnosis,
)


def build_response(result: InferenceResult) -> DiagnosisResponse:
    request, quality = result.request, result.quality
    diagnoses = {}
    for model in request.models:
        if (diagnosis := result.diagnoses[model.name]) is None:
            diagnoses[model.name] = ModelDiagnosis(model.version)
            continue
        probabilities = dict(zip(model.predictor.classes, diagnosis.probabilities, strict=True))
        diagnoses[model.name] = ModelDiagnosis(
            model.version, diagnosis.label, diagnosis.confidence, probabilities, diagnosis.is_novel
        )
    condition = ConditionIndicators(
        quality.rms,
        request.signal.unit,
        quality.crest_factor,
        quality.kurtosis,
        result.velocity_rms,
        result.iso_zone,
    )
    evidence = msgspec.UNSET if result.evidence is None else _convert_evidence(result.evidence)
    return DiagnosisResponse(request.sensor_id, quality.state, None, diagnoses, condition, evidence)


def convert_band(band: order_evidence.Band) -> Band:
    return Band(band.channel, band.low_hz, band.high_hz)


def _convert_evidence(evidence: order_evidence.Evidence) -> Evidence:
    faults = tuple(map(_convert_fault_evidence, evidence.faults))
    return Evidence(evidence.stated_rpm, evidence.found_rpm, evidence.start_seconds, evidence.seconds, faults)


def _convert_fault_evidence(fault: order_evidence.FaultEvidence) -> FaultEvidence:
    return FaultEvidence(
        fault=fault.fault,
        band=convert_band(fault.band),
        expected_hz=fault.expected_hz,
        sideband_spacing_hz=fault.sideband_spacing_hz,
        lines_expected=fault.lines_expected,
        lines_found=fault.lines_found,
        direct_lines_found=fault.direct_lines_found,
        modulation_depth=fault.modulation_depth,
        lines=tuple(map(_convert_line, fault.lines)),
    )


def _convert_line(line: order_evidence.Line) -> Line:
    return Line(
        harmonic=line.harmonic,
        expected_hz=line.expected_hz,
        found_hz=line.found_hz,
        height_db=line.height_db,
        lower_sideband_db=line.lower_sideband_db,
        upper_sideband_db=line.upper_sideband_db,
        direct_db=line.direct_db,
    )
