"""Varied inference requests, and comparison of their results between backends."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from rotorwatch.models.artifacts.builtin import read_builtin_model
from rotorwatch.models.compute.cpu_kernels import Primitive
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.inference.pipeline import InferenceRequest, LoadedModel, diagnose_batch
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.training.spec_resolution import SpecOverrides
from rotorwatch.replay.simulator import CONDITIONS, sample_machine, simulate_capture
from tests.support.tones import generate_resonance_signal
from tests.support.training import train_incrementally

WAVEFORM_MODELS = {
    "ridge": SpecOverrides(method="asbr-ridge", window=512),
    "relative": SpecOverrides(method="asbr-ridge", window=500, relative=True),
    "asbr": SpecOverrides(method="asbr", window=512, options={"epochs": 3}),
    "paper": SpecOverrides(
        method="asbr", window=512, options={"epochs": 3, "preset": "paper", "features": "23"}
    ),
    "kacformer": SpecOverrides(method="kacformer", window=512, options={"epochs": 2}),
}


@cache
def get_model(name):
    if name == "fault":
        return load_model(read_builtin_model())
    recordings = [_add_baseline(generate_resonance_signal(str(hz), hz, seed=0)) for hz in (500, 1500, 3000)]
    return train_incrementally(WAVEFORM_MODELS[name], recordings)


def load_models(device, names=("fault", *WAVEFORM_MODELS)):
    return {name: LoadedModel(name, 1, Predictor(get_model(name), device)) for name in names}


@cache
def generate_machine_signals():
    """Simulated machines of every condition and of many shapes, and then signals with each kind of defect."""
    signals = [
        simulate_capture(
            sample_machine(seed), CONDITIONS[seed % len(CONDITIONS)], 0.7, duration_seconds=seconds
        )
        for seed, seconds in enumerate([1.0] * 14 + [0.8, 3.3])
    ]
    machine = sample_machine(1, sample_rate=12_000, rpm=1500, bearing="6205", channel_count=1)
    signal = simulate_capture(machine, "inner_race", 0.7)
    samples, level = signal.samples, signal.samples.std()
    spiked, with_sentinels, half_flat = samples.copy(), samples.copy(), samples.copy()
    spiked[0, [7, 900]], with_sentinels[0, 5::300], half_flat[0, 3000:9000] = (500, -900), -9999, 0.25
    variants = (
        samples,
        samples[:, :11_900],
        samples + 300 * level,
        samples.clip(-level, level),
        samples + np.linspace(0, 40 * level, signal.length, dtype=np.float32),
        np.vstack([samples, 0 * samples]),
        np.sign(samples),
        np.full_like(samples, 3),
        spiked,
        with_sentinels,
        half_flat,
    )
    signals += [replace(signal, samples=variant) for variant in variants]
    return [*signals, replace(signal, rpm=1510.0), replace(signal, rpm=0.0), replace(signal, rpm=None)]


def build_requests(models):
    """Requests for every model in `models`, alone and together, of which one is invalid."""
    fault, *others = models.values()
    requests = [
        InferenceRequest(signal, [fault], False, None, 2, "rigid") for signal in generate_machine_signals()
    ]
    for index, hz in enumerate((500, 1000, 2250) if others else ()):
        signal = _add_baseline(generate_resonance_signal("any", hz, seed=1)).signal
        faster = replace(
            signal, sample_rate=1.25 * signal.sample_rate, rpm=1500.0, bearing=requests[-1].signal.bearing
        )
        requests += [
            InferenceRequest(signal, others),
            InferenceRequest(
                signal.slice_samples(0, 600).replace_baseline(None), others[index:], sensor_id="new"
            ),
            InferenceRequest(faster, [fault, *others]),
        ]
    return requests


def assert_results_match(actual_results, expected_results, probability_tolerance=2e-3):
    for actual, expected in zip(actual_results, expected_results, strict=True):
        if isinstance(expected, Exception):
            assert repr(actual) == repr(expected)
            continue
        assert _list_states(actual) == _list_states(expected)
        assert _list_measurements(actual) == pytest.approx(_list_measurements(expected), rel=2e-4)
        for name, diagnosis in expected.diagnoses.items():
            if diagnosis:
                probabilities = actual.diagnoses[name].probabilities
                assert probabilities == pytest.approx(diagnosis.probabilities, abs=probability_tolerance), (
                    name
                )


def record_primitive_calls(requests):
    """Return each CPU kernel call of a batch as (primitive, arguments, the arguments as tensors)."""
    calls, call_primitive = [], Primitive.__call__

    def record_call(primitive, *arguments):
        calls.append((primitive, arguments))
        return call_primitive(primitive, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Primitive, "__call__", record_call)
        diagnose_batch(requests)
    return [
        (
            primitive,
            arguments,
            [torch.tensor(np.ascontiguousarray(a)) if isinstance(a, np.ndarray) else a for a in arguments],
        )
        for primitive, arguments in calls
    ]


def _add_baseline(recording):
    return replace(
        recording, signal=recording.signal.replace_baseline((2.0,) * recording.signal.channel_count)
    )


def _list_states(result):
    labels = {
        name: diagnosis and (diagnosis.label, diagnosis.is_novel)
        for name, diagnosis in result.diagnoses.items()
    }
    return result.quality.state, result.quality.flat_channels, result.iso_zone, labels


def _list_measurements(result):
    quality = result.quality
    values = [
        *quality.rms,
        quality.crest_factor,
        quality.kurtosis,
        result.velocity_rms,
        result.speed.estimated_rpm,
    ]
    return [-1.0 if value is None else value for value in values]
