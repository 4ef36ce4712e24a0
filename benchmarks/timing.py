"""Interleaved timing, so that background load affects all implementations equally, and result tables."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Clock = Callable[[], float]

_MEASUREMENT_SECONDS = 0.05


@dataclass(frozen=True)
class ComparisonRow:
    """One comparison. Both values are in `unit`: durations, or rates if `higher_is_better`."""

    workload: str
    peer: str
    rotorwatch_value: float
    peer_value: float
    unit: str
    target_ratio: float | None = None
    higher_is_better: bool = False

    @property
    def ratio(self) -> float:
        """rotorwatch's speedup over the peer."""
        return (
            self.rotorwatch_value / self.peer_value
            if self.higher_is_better
            else self.peer_value / self.rotorwatch_value
        )

    @property
    def meets_target(self) -> bool:
        return self.target_ratio is None or self.ratio >= self.target_ratio


def measure_interleaved(measurements: Sequence[Callable[[], float]], round_count: int) -> list[float]:
    """Return each measurement's median over `round_count` rounds, rotating the order in each round."""
    results: list[list[float]] = [[] for _ in measurements]
    for round_index in range(round_count):
        for offset in range(len(measurements)):
            index = (round_index + offset) % len(measurements)
            results[index].append(measurements[index]())
    return [statistics.median(values) for values in results]


def measure_seconds_per_call(
    functions: Sequence[Callable[[], object]], round_count: int = 15, clock: Clock = time.process_time
) -> list[float]:
    """Return each function's median warm time. Work on a GPU or in another process needs a wall `clock`."""

    def create_measurement(function: Callable[[], object]) -> Callable[[], float]:
        def measure_once() -> float:
            function()  # refills the CPU caches after the other functions
            call_count, start_time = 0, clock()
            while (elapsed_seconds := clock() - start_time) < _MEASUREMENT_SECONDS:
                function()
                call_count += 1
            return elapsed_seconds / call_count

        return measure_once

    return measure_interleaved([create_measurement(function) for function in functions], round_count)


def format_comparison_table(rows: Sequence[ComparisonRow]) -> str:
    lines = [("Workload", "Peer", "Peer result", "rotorwatch", "Ratio", "Target")]
    for row in rows:
        target_text = (
            ""
            if row.target_ratio is None
            else f"{row.target_ratio:g}x, {'met' if row.meets_target else 'MISSED'}"
        )
        peer_text, rotorwatch_text = (
            f"{value:,.{0 if value >= 100 else 1}f} {row.unit}"
            for value in (row.peer_value, row.rotorwatch_value)
        )
        lines.append(
            (
                row.workload,
                row.peer,
                peer_text,
                rotorwatch_text,
                f"{row.ratio:.{1 if row.ratio >= 2 else 2}f}x",
                target_text,
            )
        )
    return format_markdown_table(lines)


def format_markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """Format `lines`, header first, as a Markdown table with aligned columns."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    formatted_lines = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
    separator_line = "|" + "|".join("-" * (width + 2) for width in widths) + "|"
    return "\n".join([formatted_lines[0], separator_line, *formatted_lines[1:]])
