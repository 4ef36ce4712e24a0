"""The running speed of a shaft."""

from typing import NamedTuple


class ShaftSpeed(NamedTuple):
    """`nominal_rpm` is the stated speed. `estimated_rpm` is that of the shaft's harmonics, if any were detected."""

    nominal_rpm: float | None
    estimated_rpm: float | None
    is_stopped: bool
