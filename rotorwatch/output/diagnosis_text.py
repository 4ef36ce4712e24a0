"""Format a `DiagnosisResponse` as text, for `rotorwatch diagnose`."""

from rotorwatch.streams.contract.diagnoses import (
    SIGNAL_STATE_MESSAGES,
    ConditionIndicators,
    DiagnosisResponse,
    Evidence,
    FaultEvidence,
    ModelDiagnosis,
)


def format_diagnosis_summary(response: DiagnosisResponse) -> str:
    (diagnosis,) = response.diagnoses.values()
    if diagnosis.label is None:
        return f"no diagnosis: {SIGNAL_STATE_MESSAGES[response.signal]}"
    return _format_prediction(diagnosis) + (" The signal is clipped." if response.signal == "clipped" else "")


def format_diagnosis_details(response: DiagnosisResponse) -> list[str]:
    (diagnosis,) = response.diagnoses.values()
    lines = []
    if isinstance(response.evidence, Evidence):
        lines += [
            _format_fault_evidence(fault)
            for fault in response.evidence.faults
            if fault.fault == diagnosis.label
        ]
        nominal_rpm, estimated_rpm = response.evidence.stated_rpm, response.evidence.found_rpm
        estimate_text = f", {estimated_rpm:.0f} rpm estimated" if estimated_rpm else ""
        lines.append(f"Running speed: {nominal_rpm:g} rpm nominal{estimate_text}")
    return [*lines, _format_condition(response.condition)]


def _format_prediction(diagnosis: ModelDiagnosis) -> str:
    confidence_text = "" if diagnosis.confidence is None else f" ({min(diagnosis.confidence, 0.999):.1%})"
    if diagnosis.unfamiliar:
        return f"unfamiliar: unlike the model's training data. Nearest is {diagnosis.label}{confidence_text}."
    return f"{diagnosis.label}{confidence_text}"


def _format_fault_evidence(fault: FaultEvidence) -> str:
    prominences_db = [line.height_db for line in fault.lines if line.found_hz]
    prominence_text = f", up to {max(prominences_db):.0f} dB above the noise floor" if prominences_db else ""
    band = fault.band
    return (
        f"Evidence: {fault.lines_found} of {fault.lines_expected} harmonics of {fault.expected_hz:.1f} Hz"
        f"{prominence_text}, in the envelope of {band.low_hz:.0f}-{band.high_hz:.0f} Hz (channel {band.channel})"
    )


def _format_condition(condition: ConditionIndicators) -> str:
    parts = [f"RMS {', '.join(f'{rms:.3g}' for rms in condition.rms)} {condition.unit or ''}".rstrip()]
    if condition.crest is not None:
        parts.append(f"crest factor {condition.crest:.1f}, kurtosis {condition.kurtosis:.1f}")
    if condition.velocity is not None:
        parts.append(f"velocity {condition.velocity:.2f} mm/s")
    return f"Condition: {'; '.join(parts)}"
