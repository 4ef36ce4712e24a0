"""`rotorwatch download`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

_PUBLISHER_URL = "https://engineering.case.edu/sites/default/files"


class DatasetName(StrEnum):
    CWRU = "cwru"


def register_commands(app: typer.Typer) -> None:
    app.command("download")(download_dataset)


def download_dataset(
    data_set: Annotated[DatasetName, typer.Argument(help="cwru: the healthy and 12 kHz files.")],
    output_directory: Annotated[Path, typer.Argument(metavar="folder", help="The output directory.")],
    motor_loads: Annotated[
        list[int] | None,
        typer.Option("--load", min=0, max=3, help="Download only this motor load, in hp. Repeatable."),
    ] = None,
    mirror: Annotated[
        str, typer.Option(envvar="ROTORWATCH_MIRROR", help="The base URL of the <number>.mat files.")
    ] = _PUBLISHER_URL,
) -> None:
    """Download a public data set. Files that are already complete are skipped."""
    import httpx
    from rich.console import Console
    from rich.progress import Progress

    from rotorwatch.replay.datasets.download import DownloadError, download_file, is_complete_recording
    from rotorwatch.streams.files.cwru import FILES

    output_directory.mkdir(parents=True, exist_ok=True)
    requested_paths = [
        output_directory / f"{file_number}.mat"
        for file_number, file in sorted(FILES.items())
        if not motor_loads or file.load in motor_loads
    ]
    missing_paths = [path for path in requested_paths if not is_complete_recording(path)]
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    failure_count = 0
    with httpx.Client(timeout=30) as client, Progress(console=console, transient=True) as progress_bar:
        task_id = progress_bar.add_task(data_set.upper(), total=len(missing_paths))
        for completed_count, path in enumerate(missing_paths):

            def report_progress(
                received_bytes: int, total_bytes: int | None, completed_count: int = completed_count
            ) -> None:
                progress_bar.update(
                    task_id, completed=completed_count + (received_bytes / total_bytes if total_bytes else 0)
                )

            try:
                download_file(client, f"{mirror.rstrip('/')}/{path.name}", path, report_progress)
                console.print(f"{completed_count + 1}/{len(missing_paths)} {path.name}")
            except DownloadError as error:
                console.print(f"{completed_count + 1}/{len(missing_paths)} {error}")
                failure_count += 1
    if failure_count:
        raise DownloadError(
            f"{failure_count} of {len(requested_paths)} files are missing. "
            "Run the command again to download only those."
        )
    print(f"{len(requested_paths)} files in {output_directory}, {len(missing_paths)} of them new.")
    print("Credit: Case Western Reserve University Bearing Data Center.")
