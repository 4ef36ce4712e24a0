"""The results in the ASBR-CL paper's text: scores in percent, and update times on an RTX 4060 laptop GPU."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PublishedResult:
    """A field is None if the paper's text gives no value."""

    name: str
    average_accuracy: float | None = None
    final_accuracy: float | None = None
    macro_recall: float | None = None
    forgetting: float | None = None
    update_seconds: float | None = None


PAPER_SEEDS = (42, 66, 2024, 3407, 6546)

SEU_RESULTS = (
    PublishedResult("A0", 93.72, 77.53, 77.53, 26.63, 63.08),
    PublishedResult("A2", 97.28, 93.50, 93.50, 7.91, 56.92),
)
XJTU_A3_RESULT = PublishedResult("A3", 94.51, 89.49, 75.88, 20.63, 693.68)
XJTU_RESULTS = (
    PublishedResult("iCaRL", 94.85, 90.51, 63.29, 31.06),
    PublishedResult("A0", 82.51, macro_recall=54.20, update_seconds=695.21),
    PublishedResult("A1", 92.74, macro_recall=73.23),
    XJTU_A3_RESULT,
)
