import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from rotorwatch.models.errors import IncompatibleSignalError
from rotorwatch.models.orders.evidence import (
    analyze_best_window,
    build_evidence,
    compute_strongest_spectrum,
    get_fault_spectrum,
)
from rotorwatch.models.signals.signal import parse_signal
from tests.support.impacts import BPFI, BPFO, build_6205_signal, generate_impact_signal

TIME = np.arange(25_600) / 25_600
SHAFT_HARMONICS = (
    np.sin(2 * np.pi * 25 * TIME)
    + 0.5 * np.sin(2 * np.pi * 50 * TIME + 1)
    + 0.3 * np.sin(2 * np.pi * 75 * TIME)
)


def analyze_evidence(signal):
    return build_evidence(analyze_best_window(signal))


def test_evidence_synthetic_fault_reports_speed_band_lines_and_sidebands():
    noise_samples = np.random.default_rng(1).standard_normal(25_600)
    evidence = analyze_evidence(
        build_6205_signal(
            [noise_samples, generate_impact_signal(25 * BPFI, modulation_hz=25) + SHAFT_HARMONICS], rpm=1560
        )
    )
    top_fault = evidence.faults[0]
    assert (evidence.stated_rpm, evidence.found_rpm) == (1560, pytest.approx(1500, abs=6))
    assert (top_fault.fault, top_fault.band.channel) == ("inner_race", 1)
    assert top_fault.band.low_hz < 4000 < top_fault.band.high_hz
    assert top_fault.lines_found == top_fault.lines_expected == 5
    for line in top_fault.lines:
        assert line.found_hz == pytest.approx(line.harmonic * 25 * BPFI, abs=0.5)
        assert line.expected_hz == pytest.approx(line.found_hz, rel=0.005)
    first_line = top_fault.lines[0]
    assert first_line.height_db > first_line.lower_sideband_db > 10
    assert first_line.height_db > first_line.upper_sideband_db > 10
    json.dumps(asdict(evidence), allow_nan=False)


def test_evidence_noise_reports_no_speed_and_at_most_one_line():
    evidence = analyze_evidence(build_6205_signal(np.random.default_rng(2).standard_normal(25_600)))
    assert evidence.found_rpm is None
    assert all(fault.lines_found <= 1 and fault.direct_lines_found <= 1 for fault in evidence.faults)


def test_evidence_long_capture_uses_highest_scoring_window():
    noise_samples = np.random.default_rng(3).standard_normal(9 * 25_600)
    evidence = analyze_evidence(
        build_6205_signal(np.concatenate([noise_samples, generate_impact_signal(25 * BPFO)]))
    )
    assert (evidence.start_seconds, evidence.seconds, evidence.faults[0].fault) == (9, 1, "outer_race")


def test_envelope_spectrum_does_not_require_rpm_or_bearing():
    full_signal = build_6205_signal(generate_impact_signal(25 * BPFO))
    short_signal = full_signal.slice_samples(0, 5000)
    for signal, spectrum in (
        (full_signal, get_fault_spectrum(analyze_best_window(full_signal))),
        (full_signal, compute_strongest_spectrum(replace(full_signal, rpm=None, bearing=None))),
        (short_signal, compute_strongest_spectrum(short_signal)),
    ):
        peak_hz = spectrum.depths.argmax() * spectrum.step_hz
        assert peak_hz == pytest.approx(25 * BPFO, abs=1 / signal.duration_seconds)
        assert spectrum.band.low_hz < 4000 < spectrum.band.high_hz


def test_evidence_incompatible_signal_reports_requirement():
    with pytest.raises(IncompatibleSignalError, match="rpm"):
        analyze_evidence(parse_signal(SHAFT_HARMONICS, 25_600))
    with pytest.raises(IncompatibleSignalError, match="256 samples"):
        compute_strongest_spectrum(parse_signal(SHAFT_HARMONICS[:100], 25_600))


@pytest.mark.parametrize(
    "impact_options", [{"frequency_hz": 25 * BPFI, "modulation_hz": 25}, {"frequency_hz": 25 * BPFO}]
)
def test_evidence_top_fault_lines_are_not_counted_for_other_faults(impact_options):
    top_fault, *other_faults = analyze_evidence(
        build_6205_signal(generate_impact_signal(**impact_options) + SHAFT_HARMONICS)
    ).faults
    assert top_fault.lines_found == 5
    assert [fault.lines_found for fault in other_faults] == [0, 0]


def test_evidence_two_faults_reports_lines_of_both():
    inner_race_samples = generate_impact_signal(25 * BPFI, modulation_hz=25)
    two_fault_samples = inner_race_samples + generate_impact_signal(25 * BPFO)
    line_counts = {
        fault.fault: fault.lines_found
        for fault in analyze_evidence(build_6205_signal(two_fault_samples + SHAFT_HARMONICS)).faults
    }
    assert min(line_counts["inner_race"], line_counts["outer_race"]) >= 3
