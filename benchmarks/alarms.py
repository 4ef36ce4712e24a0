"""Evaluate alarms, novelty detection and the regression check of updates, with default settings.

python -m benchmarks.alarms DATA XJTU [--only PART ...]

DATA contains the directories cwru, hit-sm and mfpt. XJTU contains the XJTU-SY runs.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import novelty
from benchmarks.timing import measure_seconds_per_call
from rotorwatch.models.artifacts.builtin import BUILTIN_NAME, read_builtin_model
from rotorwatch.models.condition.quality import check_signal_quality
from rotorwatch.models.errors import InputError
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.inference.pipeline import InferenceRequest, LoadedModel, diagnose_request
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.signals.signal import Signal
from rotorwatch.replay.datasets import cwru, hit_sm, mfpt, xjtu
from rotorwatch.replay.simulator import compute_wear_state, sample_machine, simulate_capture
from rotorwatch.service.alarms.baseline import convert_baseline
from rotorwatch.service.alarms.observation import Observation, build_observation
from rotorwatch.service.alarms.state import ALARM, ALARM_LEVELS, AlarmState
from rotorwatch.service.alarms.transitions import update_alarm_state

_MACHINE_COUNT, _CAPTURE_COUNT = 50, 200
_FIRST_SEED = 900_000


def observe_signal(
    alarm_state: AlarmState, timestamp: float, signal: Signal, model: LoadedModel | None
) -> Observation:
    """Run `signal` through the served pipeline, as a capture of a sensor in `alarm_state`."""
    signal = signal.replace_baseline(convert_baseline(alarm_state, signal.channel_count, signal.unit))
    request = InferenceRequest(signal, [model] if model else [], sensor_id="benchmark")
    return build_observation(timestamp, diagnose_request(request))


def compute_alarm_states(signals: Iterable[Signal], model: LoadedModel | None) -> list[AlarmState]:
    """Return one sensor's alarm state after each capture."""
    alarm_states = [AlarmState()]
    for capture_index, signal in enumerate(signals):
        observation = observe_signal(alarm_states[-1], 60.0 * capture_index, signal, model)
        alarm_states.append(update_alarm_state(alarm_states[-1], observation))
    return alarm_states[1:]


def _format_level_changes(alarm_states: list[AlarmState]) -> str:
    level_pairs = pairwise(alarm_state.level for alarm_state in [AlarmState(), *alarm_states])
    changes = [
        f"{level} at {capture_number}"
        for capture_number, (previous_level, level) in enumerate(level_pairs, start=1)
        if level != previous_level
    ]
    return f"{', '.join(changes) or 'normal throughout'}, of {len(alarm_states)}"


def _is_in_alarm(alarm_state: AlarmState) -> bool:
    return ALARM_LEVELS.index(alarm_state.level) >= ALARM


def _load_builtin_model() -> LoadedModel:
    return LoadedModel(BUILTIN_NAME, 1, Predictor(load_model(read_builtin_model())))


def evaluate_xjtu_runs(data_directory: Path, xjtu_directory: Path) -> Iterator[str]:
    """XJTU-SY runs to failure, at one capture per minute."""
    model, files_by_run = _load_builtin_model(), defaultdict(list)
    for dataset_file in xjtu.list_unlabeled_files(xjtu_directory):
        files_by_run[dataset_file.group].append(dataset_file)
    for name, dataset_files in files_by_run.items():
        signals = [dataset_file.load_signal() for dataset_file in dataset_files]
        horizontal_signals = [replace(signal, samples=signal.samples[:1]) for signal in signals]
        for channel_description, selected_signals in (
            ("both channels", signals),
            ("horizontal only", horizontal_signals),
        ):
            alarm_states = compute_alarm_states(selected_signals, model)
            mentions_outer_race = [
                "outer race" in (alarm_state.reason or "")
                for alarm_state in alarm_states
                if _is_in_alarm(alarm_state)
            ]
            yield (
                f"{name}, {channel_description}: {_format_level_changes(alarm_states)}; "
                f"outer race identified in {sum(mentions_outer_race)} of {len(mentions_outer_race)}"
            )
        yield f"{name}, no model: {_format_level_changes(compute_alarm_states(signals, None))}"


def evaluate_healthy_recordings(data_directory: Path, xjtu_directory: Path) -> Iterator[str]:
    """Healthy recordings split into one-second captures, repeated ten times, with one sensor per test rig."""
    model = _load_builtin_model()
    for name, dataset_module in (("cwru", cwru), ("hit-sm", hit_sm), ("mfpt", mfpt)):
        dataset_files = dataset_module.list_files(data_directory / name)
        signals = [file.load_signal() for file in dataset_files if file.label == "healthy"]
        captures = [segment for signal in signals for segment in novelty.split_into_seconds(signal)]
        yield f"{name}: {_format_level_changes(compute_alarm_states(captures * 10, model))}"


def evaluate_simulated_healthy_machines(data_directory: Path, xjtu_directory: Path) -> Iterator[str]:
    """Simulated healthy machines: every 5 to 40 captures, a new load (0.2-1.8) and speed (70-130%)."""
    model = _load_builtin_model()
    level_counts_by_case: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in range(_FIRST_SEED, _FIRST_SEED + _MACHINE_COUNT):
        machine, rng = sample_machine(seed), np.random.default_rng(seed)
        signals: list[Signal] = []
        while len(signals) < _CAPTURE_COUNT:
            load, rpm = rng.uniform(0.2, 1.8), machine.rpm * rng.uniform(0.7, 1.3)
            for _ in range(min(int(rng.integers(5, 41)), _CAPTURE_COUNT - len(signals))):
                signals.append(simulate_capture(machine, load=load, rpm=rpm, seed=len(signals)))
        signals_without_rpm = [replace(signal, rpm=None) for signal in signals]
        for name, alarm_states in (
            ("with the model", compute_alarm_states(signals, model)),
            ("no model", compute_alarm_states(signals, None)),
            ("no model, no rpm", compute_alarm_states(signals_without_rpm, None)),
        ):
            level_counts_by_case[name].update(alarm_state.level for alarm_state in alarm_states)
    for name, level_counts in level_counts_by_case.items():
        yield f"{name}: " + ", ".join(f"{level_counts[level]} {level}" for level in ALARM_LEVELS)


def evaluate_simulated_failures(data_directory: Path, xjtu_directory: Path) -> Iterator[str]:
    """Simulated runs to failure: 100 captures, a spall from the 41st, then 5 with the machine stopped."""
    model = _load_builtin_model()
    for offset, fault in enumerate(("outer_race", "inner_race", "ball")):
        first_alarm_captures, sustained_count, identified_count = [], 0, 0
        for seed in range(_FIRST_SEED + 100 + offset, _FIRST_SEED + 130, 3):
            machine = sample_machine(seed)
            signals = [
                simulate_capture(machine, fault, compute_wear_state(index / 100).severity, seed=index)
                for index in range(100)
            ]
            stopped_signals = [
                replace(signal, samples=signal.samples / np.float32(40)) for signal in signals[:5]
            ]
            alarm_states = compute_alarm_states(signals + stopped_signals, model)
            first_alarm_index = next(
                (index for index, alarm_state in enumerate(alarm_states) if _is_in_alarm(alarm_state)),
                len(alarm_states) - 1,
            )
            first_alarm_captures.append(first_alarm_index + 1)
            sustained_count += all(map(_is_in_alarm, alarm_states[first_alarm_index:]))
            identified_count += fault.replace("_", " ") in (alarm_states[-1].reason or "")
        yield (
            f"{fault}: alarm at {sorted(first_alarm_captures)}; sustained in {sustained_count}, "
            f"correctly identified in {identified_count} of {len(first_alarm_captures)}"
        )


def measure_cpu_time(data_directory: Path, xjtu_directory: Path) -> Iterator[str]:
    """CPU time of the signal quality check and of the alarm state update."""
    machine = sample_machine(_FIRST_SEED, sample_rate=25_600)
    one_second_signal, model = simulate_capture(machine), _load_builtin_model()
    long_signal = replace(one_second_signal, samples=np.tile(one_second_signal.samples, (3, 235)))
    workloads: dict[str, Callable[[], object]] = {
        f"check_signal_quality, {input_signal.samples.size:,} samples": partial(
            check_signal_quality, input_signal
        )
        for input_signal in (one_second_signal.slice_samples(0, 1024), one_second_signal, long_signal)
    }
    for name, signal in (
        ("healthy", one_second_signal),
        ("in alarm", simulate_capture(machine, "outer_race", 0.9)),
    ):
        alarm_state = compute_alarm_states([one_second_signal] * 25 + [signal] * 50, model)[-1]
        observation = observe_signal(alarm_state, 60.0 * 75, signal, model)
        workloads[f"update_alarm_state, {name}"] = partial(update_alarm_state, alarm_state, observation)
    durations_seconds = measure_seconds_per_call(list(workloads.values()), round_count=5)
    for name, duration_seconds in zip(workloads, durations_seconds, strict=True):
        yield f"{name}: {duration_seconds * 1e6:,.0f} us"


def main() -> None:
    evaluations = {
        "runs": evaluate_xjtu_runs,
        "healthy": evaluate_healthy_recordings,
        "simulated": evaluate_simulated_healthy_machines,
        "lives": evaluate_simulated_failures,
        "unfamiliar": novelty.evaluate_novelty_detection,
        "guard": novelty.evaluate_regression_check,
        "speed": measure_cpu_time,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("xjtu", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(evaluations))
    arguments = parser.parse_args()
    try:
        with threadpool_limits(1):
            for name, evaluation in evaluations.items():
                if not arguments.only or name in arguments.only:
                    print(f"\n{name}: {evaluation.__doc__}")
                    for line in evaluation(arguments.data, arguments.xjtu):
                        print(f"  {line}", flush=True)
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
