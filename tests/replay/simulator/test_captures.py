from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import hilbert

from rotorwatch.models.errors import InputError
from rotorwatch.models.machines.faults import FAULT_NAMES
from rotorwatch.replay.simulator import (
    BEARING_FAULTS,
    CONDITIONS,
    STAGES,
    compute_wear_state,
    replace_bearing,
    sample_machine,
    simulate_capture,
)
from rotorwatch.replay.simulator.defects import SPALL_MODELS

MACHINE = sample_machine(5, sample_rate=20_000, rpm=1800, bearing="6205")
# A single localized spall without slip or jitter, so that its lines are at the theoretical frequencies.
IDEAL_MACHINE = replace(
    MACHINE,
    speed_variation=0.0,
    bearing_parameters=replace(
        MACHINE.bearing_parameters,
        cage_error=0.0,
        spin_error=0.0,
        period_jitter=0.0,
        ball_period_jitter=0.0,
        spall_length=0.0,
        slow_force_variation=0.0,
        secondary_damage=0.0,
        entry_pulse=0.0,
        spall_edges=((0.0, 1.0),),
        load_zone=0.8,
        rotating_load_zone=50.0,
        inner_race_gain=1.0,
    ),
)


def compute_squared_envelope_spectrum(signal):
    """Return the spectrum, whose bin width is 0.25 Hz for a 4 s signal."""
    return np.abs(np.fft.rfft(np.abs(hilbert(signal.samples[0])) ** 2))


def compute_peak_ratio(spectrum, frequency_hz):
    bin_index = round(4 * frequency_hz)
    noise_floor = np.median(spectrum[bin_index - 100 : bin_index + 100])
    return spectrum[bin_index - 1 : bin_index + 2].max() / noise_floor


def test_spall_models_cover_fault_registry():
    assert sorted(SPALL_MODELS) == sorted(BEARING_FAULTS) == sorted(FAULT_NAMES)


def test_conditions_keep_order_of_builtin_model_training():
    assert CONDITIONS[:4] == ("healthy", "inner_race", "outer_race", "ball")


def test_simulate_capture_is_deterministic_per_seed():
    samples = simulate_capture(sample_machine(1), "ball", seed=3).samples
    np.testing.assert_array_equal(samples, simulate_capture(sample_machine(1), "ball", seed=3).samples)
    other_samples = simulate_capture(sample_machine(1), "ball", seed=4).samples
    assert abs(np.corrcoef(samples[0], other_samples[0])[0, 1]) < 0.5


@pytest.mark.parametrize("condition", CONDITIONS)
def test_simulate_capture_has_requested_shape_and_metadata(condition):
    signal = simulate_capture(
        sample_machine(2, sample_rate=5120, channel_count=3), condition, rpm=1234, duration_seconds=0.77
    )
    assert (signal.samples.shape, signal.samples.dtype) == ((3, 3942), np.float32)
    assert (signal.sample_rate, signal.rpm, signal.unit) == (5120, 1234, "g")
    assert np.isfinite(signal.samples).all()


@pytest.mark.parametrize(
    ("fault", "order", "sideband"),
    [("outer_race", 3.5848, None), ("inner_race", 5.4152, 1), ("ball", 4.7135, 0.3983)],
)
def test_simulate_capture_fault_has_published_orders_and_sidebands(fault, order, sideband):
    spectrum = compute_squared_envelope_spectrum(
        simulate_capture(IDEAL_MACHINE, fault, 0.8, duration_seconds=4)
    )
    assert (spectrum[360:720].argmax() + 360) / 4 == pytest.approx(30 * order, abs=0.25)
    if sideband:
        assert min(compute_peak_ratio(spectrum, 30 * (order + side * sideband)) for side in (-1, 1)) > 5


def test_simulate_capture_cage_slip_lowers_bpfo_and_raises_bpfi():
    slipping_machine = replace(
        IDEAL_MACHINE, bearing_parameters=replace(IDEAL_MACHINE.bearing_parameters, cage_error=-0.02)
    )
    outer_race_spectrum, inner_race_spectrum = (
        compute_squared_envelope_spectrum(simulate_capture(slipping_machine, f, 0.8, duration_seconds=4))
        for f in ("outer_race", "inner_race")
    )
    assert compute_peak_ratio(outer_race_spectrum, 30 * 0.98 * 3.5848) > 10
    assert compute_peak_ratio(inner_race_spectrum, 30 * (9 - 0.98 * 3.5848)) > 10


def test_simulate_capture_imbalance_peaks_at_shaft_frequency():
    assert np.abs(np.fft.rfft(simulate_capture(MACHINE, "imbalance", 0.7).samples[0])).argmax() == 30


def test_simulate_capture_rms_increases_with_severity_load_and_speed():
    def simulate_rms(*args, **kwargs):
        return simulate_capture(MACHINE, *args, **kwargs).samples.std()

    assert (
        simulate_rms("outer_race", 0)
        == simulate_rms()
        < simulate_rms("outer_race", 0.5)
        < simulate_rms("outer_race", 1) / 2
    )
    assert simulate_rms(load=0.3) < simulate_rms() < simulate_rms(rpm=2400)


def test_wear_state_progresses_through_stages_in_order():
    wear_states = [compute_wear_state(life_fraction, onset=0.5) for life_fraction in np.linspace(0, 1, 101)]
    assert tuple(dict.fromkeys(state.stage for state in wear_states)) == STAGES
    assert all(
        (state.severity == 0) == (state.stage == "normal") == (i < 50) for i, state in enumerate(wear_states)
    )
    assert (np.diff([state.severity for state in wear_states]) >= 0).all()
    assert wear_states[-1].severity == 1


def test_replace_bearing_preserves_type_and_resamples_parameters():
    new_machine = replace_bearing(MACHINE, 1)
    assert (new_machine.bearing, new_machine.rpm) == (MACHINE.bearing, MACHINE.rpm)
    assert new_machine.bearing_parameters != MACHINE.bearing_parameters


@pytest.mark.parametrize(
    "invalid_arguments",
    [{"condition": "rust"}, {"severity": 2}, {"rpm": 0}, {"duration_seconds": 0}, {"load": -1}],
)
def test_simulate_capture_invalid_arguments_raise(invalid_arguments):
    with pytest.raises(InputError):
        simulate_capture(MACHINE, **invalid_arguments)
