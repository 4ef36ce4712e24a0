"""The growth of a bearing fault over the bearing's life."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

STAGES = ("normal", "slight", "moderate", "severe")

# The start of each stage after the first, as a fraction of the time from onset to failure.
_STAGE_START_FRACTIONS = (0.0, 0.4, 0.75)
# Severity at those points and at failure: a spall appears abruptly, then grows at an increasing rate.
_SEVERITIES = (0.3, 0.5, 0.75, 1.0)


@dataclass(frozen=True, slots=True)
class WearState:
    severity: float
    stage: str


def compute_wear_state(life_fraction: float, onset: float = 0.4) -> WearState:
    """Return the state at `life_fraction`, from 0 (new) to 1 (failed). The spall appears at `onset` (< 1)."""
    progress = (life_fraction - onset) / (1 - onset)
    severity = float(np.interp(progress, (*_STAGE_START_FRACTIONS, 1.0), _SEVERITIES, left=0.0))
    return WearState(severity, STAGES[bisect_right(_STAGE_START_FRACTIONS, progress)])
