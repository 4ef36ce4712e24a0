"""Terminal tables and progress bars for updates and models."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from rotorwatch.models.errors import InputError
from rotorwatch.streams.contract.jobs import Job
from rotorwatch.streams.contract.models import Recall


def print_table(column_titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(*column_titles, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False).print(table)


@contextmanager
def open_progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress_bar:
        task_id = progress_bar.add_task(description, total=1)
        yield lambda fraction: progress_bar.update(task_id, completed=fraction)


def print_recall_table(recall_by_class: Mapping[str, Recall]) -> None:
    rows = [
        (label, _format_percent(recall.before), _format_percent(recall.after), recall.windows)
        for label, recall in recall_by_class.items()
    ]
    print_table(("class", "recall before", "recall after", "held-out windows"), rows)


def print_job_result(job: Job) -> None:
    """Print the job's recall table. Raise `InputError` unless its version was activated."""
    if job.state == "failed":
        raise InputError(f"The update failed, and the model is unchanged. {job.detail}")
    print_recall_table(job.recall)
    if not job.promoted:
        raise InputError(f"{job.model} version {job.version}: {job.detail}")
    typer.echo(f"{job.model} version {job.version} is active.")


def _format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"
