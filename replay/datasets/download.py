"""Download of the CWRU files from their publisher."""

import os
from collections.abc import Callable
from pathlib import Path

import httpx

from rotorwatch.replay.datasets.dataset_file import DatasetError
from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.parsed_file import MAX_FILE_BYTES
from rotorwatch.streams.files.reader import read_capture

DownloadProgressCallback = Callable[[int, int | None], None]
"""Receives the number of bytes downloaded, and the Content-Length if the server sent one."""

_MAX_ATTEMPTS = 3
_UNREACHABLE_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol, httpx.InvalidURL)


class DownloadError(DatasetError):
    """One file could not be downloaded."""


class UnreachableError(DatasetError):
    """The server is unreachable, so the remaining downloads would fail too."""


def is_complete_recording(path: Path) -> bool:
    """Return whether `path` parses as a recording. A truncated file or an error page does not."""
    try:
        read_capture(path)
    except FileError:
        return False
    return True


def download_file(client: httpx.Client, url: str, path: Path, on_progress: DownloadProgressCallback) -> None:
    """Download `url`, with retries. `path` is created atomically, and only if the download is complete."""
    partial_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        for _ in range(_MAX_ATTEMPTS):
            try:
                _stream_to_file(client, url, partial_path, on_progress)
            except _UNREACHABLE_ERRORS as error:
                raise UnreachableError(
                    f"Cannot reach {url} ({error}). Check the network, then run this again."
                ) from error
            except httpx.HTTPStatusError as error:
                failure_reason = f"the server returned HTTP {error.response.status_code}"
                if error.response.is_client_error:
                    break
            except httpx.HTTPError as error:
                failure_reason = f"the transfer was interrupted ({error})"
            else:
                if is_complete_recording(partial_path):
                    partial_path.replace(path)
                    return
                failure_reason = "the response is not a complete recording"
        raise DownloadError(f"{path.name}: {failure_reason}.")
    finally:
        partial_path.unlink(missing_ok=True)


def _stream_to_file(
    client: httpx.Client, url: str, path: Path, on_progress: DownloadProgressCallback
) -> None:
    with client.stream("GET", url, follow_redirects=True) as response, path.open("wb") as file:
        response.raise_for_status()
        content_length = response.headers.get("content-length", "")
        total_bytes = int(content_length) if content_length.isdecimal() else None
        for chunk in response.iter_bytes():
            file.write(chunk)
            on_progress(response.num_bytes_downloaded, total_bytes)
            if file.tell() > MAX_FILE_BYTES:
                return
