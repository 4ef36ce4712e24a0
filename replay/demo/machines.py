"""The demo's simulated machines and their ground truth."""

from dataclasses import dataclass

from rotorwatch.replay.simulator import Machine, compute_wear_state, sample_machine, simulate_capture
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata

# Prefix of the sensors and models that the demo creates and may delete.
DEMO_PREFIX = "demo-"
SAMPLE_RATE = 12_800.0


@dataclass(eq=False)
class Asset:
    """A machine with one sensor, which posts to /diagnose if `uses_http` and otherwise writes to the stream."""

    name: str
    machine: Machine
    bearing: str
    uses_http: bool = False
    condition: str = "healthy"
    severity: float = 0.0
    ground_truth: str = "healthy"

    def inject_fault(self, condition: str, severity: float) -> None:
        self.condition, self.severity, self.ground_truth = condition, severity, condition

    def set_wear(self, fault: str, life_fraction: float) -> str:
        """Set the wear, from `life_fraction` 0 (spall onset) to 1 (failure). Return the wear stage."""
        wear_state = compute_wear_state(life_fraction, onset=0.0)
        self.inject_fault(fault if wear_state.severity else "healthy", wear_state.severity)
        if wear_state.severity:
            self.ground_truth += f", {wear_state.stage}"
        return wear_state.stage

    def record_capture(self, seed: int, timestamp: float | None = None) -> Capture:
        signal = simulate_capture(self.machine, self.condition, self.severity, seed=seed)
        metadata = CaptureMetadata(
            sample_rate=SAMPLE_RATE,
            sensor=self.name,
            timestamp=timestamp,
            rpm=signal.rpm,
            bearing=self.bearing,
            unit=signal.unit,
        )
        return Capture(metadata, signal.samples)


@dataclass(frozen=True)
class Fleet:
    pump: Asset
    fan: Asset
    conveyor: Asset
    motor: Asset
    compressor: Asset

    @property
    def assets(self) -> list[Asset]:
        return list(vars(self).values())


def create_fleet() -> Fleet:
    return Fleet(
        pump=_create_asset("pump", 20, 1480, "6205"),
        fan=_create_asset("fan", 19, 1170, "6205"),
        conveyor=_create_asset("conveyor", 21, 985, "6205"),
        motor=_create_asset("motor", 30, 2950, "6203"),
        compressor=_create_asset("compressor", 55, 1770, "6203", uses_http=True),
    )


def _create_asset(name: str, seed: int, rpm: float, bearing: str, *, uses_http: bool = False) -> Asset:
    machine = sample_machine(seed, sample_rate=SAMPLE_RATE, rpm=rpm, bearing=bearing)
    return Asset(DEMO_PREFIX + name, machine, bearing, uses_http)
