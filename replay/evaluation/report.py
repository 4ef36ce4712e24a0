"""Evaluation output: progress and tables on the terminal, and Markdown, JSON and plots in a directory."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table as TerminalTable

T = TypeVar("T")

_NON_TERMINAL_WIDTH = 160


@dataclass(frozen=True)
class PercentCell:
    """One fraction per run, displayed in percent as mean ± sample standard deviation. JSON keeps every value."""

    values: Sequence[float]

    def __str__(self) -> str:
        mean = f"{100 * np.mean(self.values):z.2f}"
        return f"{mean} ± {100 * np.std(self.values, ddof=1):.2f}" if len(self.values) > 1 else mean


Cell = str | int | float | PercentCell | None


@dataclass(frozen=True)
class Table:
    """A float is shown with two decimals, and None as an empty cell."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""


class Report:
    """Rewrites `NAME.md` and `NAME.json` after each addition, so that an interrupted run keeps its results."""

    def __init__(self, output_directory: Path, name: str) -> None:
        output_directory.mkdir(parents=True, exist_ok=True)
        self._output_directory = output_directory
        self._name = name
        self._tables: list[Table] = []
        self._details: dict[str, object] = {}
        self._plot_paths: list[Path] = []
        self._console = Console(markup=False, highlight=False, emoji=False)
        if not self._console.is_terminal:
            self._console.width = _NON_TERMINAL_WIDTH

    def add_table(self, table: Table) -> None:
        self._tables.append(table)
        terminal_table = TerminalTable(box=box.SIMPLE_HEAD, show_edge=False)
        for column_index, column in enumerate(table.columns):
            terminal_table.add_column(column, justify="right" if column_index else "left", overflow="fold")
        for row in table.rows:
            terminal_table.add_row(*map(_format_cell, row))
        self._console.print(f"\n{table.title}", style="bold")
        self._console.print(terminal_table)
        if table.note:
            self._console.print(table.note, style="dim")
        self._write_files()

    def add_detail(self, key: str, value: object) -> None:
        """Add a value to the JSON file only. It may contain dataclasses and arrays."""
        self._details[key] = value
        self._write_files()

    def register_plot(self, name: str) -> Path:
        """Link a plot from the Markdown file, and return the path at which to save it."""
        self._plot_paths.append(self._output_directory / f"{self._name}-{name}.png")
        self._write_files()
        return self._plot_paths[-1]

    def print_summary(self) -> None:
        plots_text = f" and {len(self._plot_paths)} plots" if self._plot_paths else ""
        self._console.print(
            f"\nWrote {self._name}.md, {self._name}.json{plots_text} in {self._output_directory}"
        )

    def _write_files(self) -> None:
        record = {"tables": self._tables, **self._details}
        image_links = [f"![{plot_path.stem}]({plot_path.name})\n" for plot_path in self._plot_paths]
        markdown = "\n".join([*map(_format_markdown_table, self._tables), *image_links])
        (self._output_directory / f"{self._name}.json").write_text(
            json.dumps(record, default=_convert_to_json_value, indent=1) + "\n"
        )
        (self._output_directory / f"{self._name}.md").write_text(markdown, encoding="utf-8")


def track_progress(items: Sequence[T], description: str) -> Iterator[T]:
    """Yield `items`, with progress on stderr: a bar on a terminal, and otherwise a line every 10%."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if console.is_terminal:
        title = TextColumn("{task.description}", markup=False)
        columns = title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console, transient=True) as progress:
            yield from progress.track(items, description=description)
        return
    for completed_count, item in enumerate(items, 1):
        yield item
        if 10 * completed_count // len(items) > 10 * (completed_count - 1) // len(items):
            console.print(f"{description}: {completed_count}/{len(items)}")


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:z.2f}"
    return "" if cell is None else str(cell)


def _format_markdown_table(table: Table) -> str:
    def escape_cell(cell: Cell) -> str:
        return re.sub(r"[\\`*_|<>\[\]&]", r"\\\g<0>", _format_cell(cell))

    def format_row(cells: Sequence[Cell]) -> str:
        return "| " + " | ".join(map(escape_cell, cells)) + " |"

    separator_row = "|---|" + "--:|" * (len(table.columns) - 1)
    lines = [
        f"## {escape_cell(table.title)}",
        "",
        format_row(table.columns),
        separator_row,
        *map(format_row, table.rows),
    ]
    return "\n".join([*lines, *(["", escape_cell(table.note)] if table.note else []), ""])


def _convert_to_json_value(value: object) -> object:
    """Convert an array or a dataclass to JSON types. NaN becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        return np.where(value == value, np.asarray(value).astype(object), np.array(None)).tolist()
    return vars(value)
