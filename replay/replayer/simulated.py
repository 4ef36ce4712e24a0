"""A timeline of simulated machines whose bearings wear out."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import count, product

import numpy as np

from rotorwatch.replay.replayer.timeline import (
    BearingReplacement,
    ScheduledCapture,
    Timeline,
    TimelineStep,
    build_sensor_name,
)
from rotorwatch.replay.simulator import (
    BEARING_FAULTS,
    compute_wear_state,
    replace_bearing,
    sample_machine,
    simulate_capture,
)
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata

_SAMPLE_RATE = 25_600.0
# One machine in four never fails.
_FINAL_CONDITIONS = (*BEARING_FAULTS, "healthy")
_FAULT_ONSET_RANGE = (0.35, 0.7)


@dataclass(frozen=True)
class SimulationOptions:
    """Labels are fault types, or wear stages if `has_stage_labels`."""

    sensor_count: int = 8
    capture_seconds: float = 1.0
    captures_per_life: int = 120
    seed: int = 0
    has_stage_labels: bool = False


def build_simulated_timeline(options: SimulationOptions, repeat_forever: bool = False) -> Timeline:
    """Simulate one bearing life per machine. With `repeat_forever`, replace the bearings and repeat."""
    rng = np.random.default_rng(options.seed)
    machines = {
        build_sensor_name(f"machine-{machine_number}"): sample_machine(int(seed), sample_rate=_SAMPLE_RATE)
        for machine_number, seed in enumerate(rng.integers(2**31, size=options.sensor_count), 1)
    }
    metadata_by_sensor = {
        name: CaptureMetadata(
            sample_rate=_SAMPLE_RATE, sensor=name, rpm=machine.rpm, bearing=asdict(machine.bearing), unit="g"
        )
        for name, machine in machines.items()
    }

    def generate_steps() -> Iterator[TimelineStep]:
        for life_index in count() if repeat_forever else [0]:
            fault_onsets = rng.uniform(*_FAULT_ONSET_RANGE, options.sensor_count)
            for capture_index, (machine_index, name) in product(
                range(options.captures_per_life), enumerate(metadata_by_sensor)
            ):
                cycle_index = life_index * options.captures_per_life + capture_index
                final_condition = _FINAL_CONDITIONS[(machine_index + life_index) % len(_FINAL_CONDITIONS)]
                life_fraction = (
                    0.0 if final_condition == "healthy" else (capture_index + 1) / options.captures_per_life
                )
                wear_state = compute_wear_state(life_fraction, fault_onsets[machine_index])
                condition = final_condition if wear_state.severity else "healthy"
                signal = simulate_capture(
                    machines[name],
                    condition,
                    wear_state.severity,
                    duration_seconds=options.capture_seconds,
                    seed=cycle_index,
                )
                stagger_fraction = machine_index / options.sensor_count
                offset_seconds = (cycle_index + stagger_fraction) * options.capture_seconds
                label = wear_state.stage if options.has_stage_labels else condition
                yield ScheduledCapture(
                    offset_seconds, Capture(metadata_by_sensor[name], signal.samples), label
                )
            for name in metadata_by_sensor if repeat_forever else ():
                machines[name] = replace_bearing(machines[name], life_index + 1)
                yield BearingReplacement(name)

    capture_count = None if repeat_forever else options.sensor_count * options.captures_per_life
    duration_seconds = None if repeat_forever else options.captures_per_life * options.capture_seconds
    return Timeline(
        "the simulator",
        metadata_by_sensor,
        generate_steps(),
        capture_count,
        duration_seconds,
        _SAMPLE_RATE,
        options.has_stage_labels,
    )
