"""The demo's terminal output: log lines above a live table of the fleet."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from rotorwatch.replay.demo.machines import DEMO_PREFIX, Asset
from rotorwatch.streams.contract.diagnoses import DiagnosisResponse, ModelDiagnosis

_ALARM_LEVEL_STYLES = {"normal": "green", "watch": "yellow", "alarm": "dark_orange", "danger": "bold red"}
_PROGRESS_LOG_INTERVAL_SECONDS = 5.0
_TIMESTAMP_WIDTH = 7


class DemoDisplay:
    """If stdout is not a terminal, omits the table and logs the progress of long updates instead."""

    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._start_time = self._last_message_time = time.monotonic()
        self._rows: dict[str, tuple[Text, ...]] = {}
        self._spinner = Spinner("line")
        self._activity, self._counts_text = "", ""
        self._progress: float | None = None

    @contextmanager
    def open_live_view(self) -> Iterator[None]:
        with Live(
            console=self._console, get_renderable=self._render_live_view, refresh_per_second=5, transient=True
        ):
            yield

    def print_lines(self, *lines: str, style: str = "") -> None:
        """Print without wrapping, so that a command can be copied."""
        for line in lines:
            self._console.print(line, style=style, soft_wrap=True)

    def print_heading(self, title: str) -> None:
        self.print_lines("", title, style="bold")

    def print_message(self, *parts: str | tuple[str, str]) -> None:
        self._last_message_time = time.monotonic()
        minutes, seconds = divmod(round(self._last_message_time - self._start_time), 60)
        elapsed_text = Text(f"{minutes:2}:{seconds:02}".ljust(_TIMESTAMP_WIDTH), "dim")
        text = Text.assemble(*parts)
        if not self._console.is_terminal:
            self._console.print(elapsed_text + text, soft_wrap=True)
            return
        line = Table.grid(Column(width=_TIMESTAMP_WIDTH), Column())
        line.add_row(elapsed_text, text)
        self._console.print(line)

    def print_alarm_change(self, sensor: str, level: str, reason: str | None) -> None:
        self.print_message(
            f"{sensor} changes to ", (level, _ALARM_LEVEL_STYLES[level]), f". {reason}" if reason else "."
        )

    def set_activity(self, activity: str) -> None:
        self._activity, self._progress, self._last_message_time = activity, None, time.monotonic()

    def set_training_progress(self, progress: float) -> None:
        self._progress = progress
        seconds_since_message = time.monotonic() - self._last_message_time
        if not self._console.is_terminal and seconds_since_message > _PROGRESS_LOG_INTERVAL_SECONDS:
            self.print_message(f"{self._activity}: {progress:.0%}. {self._counts_text}")

    def set_capture_counts(self, sent_count: int, failed_count: int) -> None:
        self._counts_text = f"{sent_count:,} captures, {failed_count:,} failed."

    def update_sensor_row(self, asset: Asset, response: DiagnosisResponse) -> None:
        level = response.alarm or ""
        diagnoses_text = Text("\n").join(_format_diagnosis(*entry) for entry in response.diagnoses.items())
        row = (
            Text(asset.name),
            Text(asset.ground_truth),
            Text(level, _ALARM_LEVEL_STYLES.get(level, "")),
            diagnoses_text,
        )
        self._rows = self._rows | {asset.name: row}  # copy on write: the render thread reads the dict

    def _render_live_view(self) -> RenderableType:
        fleet_table = Table("Sensor", "Ground truth", "Alarm", "Model", box=None, pad_edge=False)
        for _, row in sorted(self._rows.items()):
            fleet_table.add_row(*row)
        status_line = Table.grid(padding=(0, 1))
        progress_cells = [] if self._progress is None else [ProgressBar(1.0, self._progress, width=12)]
        status_line.add_row(
            self._spinner, Text(self._activity), *progress_cells, Text(self._counts_text, "dim")
        )
        return Padding(Group(fleet_table, "", status_line) if self._rows else status_line, (1, 0, 0, 0))


def _format_diagnosis(model: str, diagnosis: ModelDiagnosis) -> Text:
    prefix = (f"{model.removeprefix(DEMO_PREFIX)} v{diagnosis.version}: ", "dim")
    if diagnosis.unfamiliar:
        return Text.assemble(prefix, ("unfamiliar", "magenta"))
    return Text.assemble(prefix, diagnosis.label or "none")
