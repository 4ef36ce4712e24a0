"""Terminal output of a replay. Labels and names are user input, so rich markup is disabled."""

import time
from collections import Counter

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from rotorwatch.replay.replayer.run import ReplayRunner, ReplaySummary, UpdateSummary
from rotorwatch.replay.replayer.scores import ClassificationScore

_REFRESH_INTERVAL_SECONDS, _LOG_INTERVAL_SECONDS = 0.2, 10.0
_LAG_WARNING_SECONDS = 1.0
_MAX_LISTED_ITEMS = 4


class ReplayDisplay:
    """Shows a progress bar on a terminal, and otherwise logs a line every ten seconds."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.progress = Progress(
            BarColumn(16),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task_id = self.progress.add_task("Starting", total=None)
        initial_delay_seconds = 0 if self._console.is_terminal else _LOG_INTERVAL_SECONDS
        self._next_refresh_time = time.monotonic() + initial_delay_seconds
        self._reported_update_count = 0
        self._reported_alarm_levels: dict[str, str] = {}
        self._reported_rejection_reasons: set[str] = set()

    def print_message(self, message: str) -> None:
        self._console.print(message)

    def show_read_progress(self, completed_count: int, file_count: int) -> None:
        self._update_progress(
            f"Reading file {completed_count + 1:,} of {file_count:,}", completed_count, file_count
        )

    def show_replay_progress(self, runner: ReplayRunner) -> None:
        for update in runner.updates[self._reported_update_count :]:
            self.print_message(_format_update(update))
        self._reported_update_count = len(runner.updates)
        for reason in runner.score_tracker.rejection_counts.keys() - self._reported_rejection_reasons:
            self.print_message(f"Rejected: {reason}")
            self._reported_rejection_reasons.add(reason)
        if time.monotonic() < self._next_refresh_time:
            return
        changed_levels = {
            sensor: level
            for sensor, level in runner.score_tracker.alarm_levels.items()
            if level != self._reported_alarm_levels.get(sensor, "normal")
        }
        if len(changed_levels) > _MAX_LISTED_ITEMS:
            self.print_message(
                f"{len(changed_levels):,} sensors changed: {_format_counts(Counter(changed_levels.values()))}"
            )
        elif changed_levels:
            self.print_message("\n".join(f"{sensor}: {level}" for sensor, level in changed_levels.items()))
        self._reported_alarm_levels = dict(runner.score_tracker.alarm_levels)
        sender, live_score = runner.sender, runner.score_tracker.live_score
        parts = [f"{sender.sent_count:,} sent", f"{sender.pending_count:,} pending"]
        parts += [f"accuracy {live_score.accuracy:.1%}"] if live_score else []
        parts += [f"training on {runner.training_label}"] if runner.training_label else []
        self._update_progress(", ".join(parts), sender.sent_count, runner.timeline.capture_count)

    def _update_progress(self, text: str, completed_count: int, total_count: int | None) -> None:
        if time.monotonic() < self._next_refresh_time:
            return
        interval_seconds = _REFRESH_INTERVAL_SECONDS if self._console.is_terminal else _LOG_INTERVAL_SECONDS
        self._next_refresh_time = time.monotonic() + interval_seconds
        if self._console.is_terminal:
            self.progress.update(
                self._task_id, description=text, completed=completed_count, total=total_count
            )
        else:
            self.print_message(text)


def format_summary(summary: ReplaySummary) -> str:
    lines = [
        f"Replayed {summary.source}: {summary.sent:,} capture{'s' * (summary.sent != 1)} from "
        f"{summary.sensors} sensor{'s' * (summary.sensors != 1)} in {summary.seconds:.1f} s.",
        f"{summary.answered:,} diagnosed, {summary.refused:,} rejected, {summary.lost:,} lost"
        + (f", {summary.before_model:,} sent before the model existed." if summary.before_model else "."),
        *(f"  {count:,} rejected: {reason}" for reason, count in summary.reasons.items()),
    ]
    if summary.late_seconds > _LAG_WARNING_SECONDS:
        lines.append(f"Sending fell up to {summary.late_seconds:.1f} s behind schedule.")
    if level_counts := Counter(summary.alarms.values()):
        lines.append(f"Final alarm levels: {_format_counts(level_counts)}.")
    if unscored_counts := Counter(summary.unscored):
        lines.append(
            f"{unscored_counts.total():,} not scored: unlabeled, or the label was not yet a class of "
            f"the model {summary.model!r}. "
            f"It flagged {summary.unfamiliar:,} as unfamiliar, and predicted: {_format_counts(unscored_counts)}."
        )
    scores = {
        name: score for name, score in (("live", summary.live), ("held out", summary.held_out)) if score
    }
    return "\n".join(lines + _format_score_table(summary.model, scores))


def _format_counts(counts: Counter[str]) -> str:
    parts = [f"{count:,} {name}" for name, count in counts.most_common(_MAX_LISTED_ITEMS)]
    return ", ".join(parts + ["and others"] * (len(counts) > _MAX_LISTED_ITEMS))


def _format_update(update: UpdateSummary) -> str:
    outcome = "" if update.promoted else f", stored but not activated. {update.detail}"
    return f"Trained on {update.label} in {update.seconds:.1f} s: version {update.version}{outcome}"


def _format_score_table(model: str, scores: dict[str, ClassificationScore]) -> list[str]:
    if not scores:
        return []
    rows = [(f"Recall of {model}", list(scores))]
    for label in dict.fromkeys(label for score in reversed(scores.values()) for label in score.recall):
        rows.append((label, [_format_recall_cell(score, label) for score in scores.values()]))
    rows.append(("Macro recall", [f"{score.macro_recall:.1%}" for score in scores.values()]))
    rows.append(("Accuracy", [f"{score.accuracy:.1%}" for score in scores.values()]))
    width = max(len(title) for title, _ in rows)
    return ["", *(title.ljust(width) + "".join(cell.rjust(20) for cell in cells) for title, cells in rows)]


def _format_recall_cell(score: ClassificationScore, label: str) -> str:
    if label not in score.recall:
        return ""
    return f"({sum(score.confusion[label].values()):,}) {score.recall[label]:6.1%}"
