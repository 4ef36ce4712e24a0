"""Tests of `rotorwatch download` against a loopback HTTP server."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from rotorwatch.commands import download
from rotorwatch.options import create_empty_group
from rotorwatch.replay.datasets.download import DownloadError, UnreachableError
from rotorwatch.streams.files.cwru import FILES
from tests.support.files import build_cwru_variables, build_mat_file

FILE_NUMBERS = sorted(number for number, file in FILES.items() if file.load == 0)
FILE_CONTENTS = {number: build_mat_file(build_cwru_variables(number)) for number in FILE_NUMBERS}


class MirrorRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        number = int(self.path.strip("/").removesuffix(".mat"))
        self.server.requested_numbers.append(number)
        faults = self.server.faults.get(number)
        fault = faults.pop() if faults else None
        body = b"<html>Please log in</html>" if fault == "html" else FILE_CONTENTS[number]
        self.send_response(404 if fault == "not found" else 200)
        if fault != "truncated, no length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if fault and fault.startswith("truncated") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), MirrorRequestHandler) as server:
        server.requested_numbers, server.faults = [], {}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def run_download_command(server, directory):
    app = create_empty_group(None)
    download.register_commands(app)
    mirror = f"http://127.0.0.1:{server.server_port}/"
    return CliRunner().invoke(app, ["download", "cwru", str(directory), "--load", "0", "--mirror", mirror])


def test_download_failure_leaves_no_partial_file_and_retry_fetches_missing(server, tmp_path):
    server.faults = {
        97: ["truncated"],
        105: ["truncated"] * 3,
        118: ["truncated, no length"] * 3,
        130: ["html"] * 3,
        144: ["not found"],
    }
    failed_numbers = [105, 118, 130, 144]
    result = run_download_command(server, tmp_path)
    assert isinstance(result.exception, DownloadError)
    assert "144.mat: the server returned HTTP 404" in result.output
    expected_names = {f"{number}.mat" for number in FILE_NUMBERS if number not in failed_numbers}
    assert {path.name for path in tmp_path.iterdir()} == expected_names

    (tmp_path / "156.mat").write_bytes(FILE_CONTENTS[156][:500])
    server.requested_numbers.clear()
    assert run_download_command(server, tmp_path).exit_code == 0
    assert server.requested_numbers == [*failed_numbers, 156]
    assert {int(path.stem): path.read_bytes() for path in tmp_path.iterdir()} == FILE_CONTENTS


def test_download_unreachable_server_fails_immediately(tmp_path):
    with HTTPServer(("127.0.0.1", 0), MirrorRequestHandler, bind_and_activate=False) as non_listening_server:
        non_listening_server.server_bind()
        assert isinstance(run_download_command(non_listening_server, tmp_path).exception, UnreachableError)
    assert not list(tmp_path.iterdir())
