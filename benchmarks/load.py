"""Load-test an HTTP server on loopback with wrk."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import httpx

CONNECTION_COUNT = 32

_WRK_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "{media_type}"
wrk.body = io.open("body", "rb"):read("*a")
{delay}
function done(summary, latency)
  local e = summary.errors
  print("metrics", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
        e.status + e.timeout + e.connect + e.read + e.write)
end
"""


@dataclass(frozen=True)
class LoadRequest:
    url: str
    body: bytes
    media_type: str = "application/json"

    def send_once(self) -> httpx.Response:
        headers = {"Content-Type": self.media_type}
        return httpx.post(self.url, content=self.body, headers=headers, timeout=120).raise_for_status()


@dataclass(frozen=True)
class LoadResult:
    requests_per_second: float
    p99_ms: float


def run_load_test(
    request: LoadRequest, duration_seconds: int, requests_per_second: float | None = None
) -> LoadResult:
    """Send requests unthrottled, or with random delays for about `requests_per_second`. Raise if any fails."""
    if not shutil.which("wrk"):
        raise SystemExit("The HTTP benchmarks need wrk: apt install wrk")
    max_delay_ms = 0 if requests_per_second is None else round(2e3 * CONNECTION_COUNT / requests_per_second)
    delay_function = f"function delay() return math.random(0, {max_delay_ms}) end" if max_delay_ms else ""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "body").write_bytes(request.body)
        Path(directory, "load.lua").write_text(
            _WRK_SCRIPT.format(media_type=request.media_type, delay=delay_function)
        )
        command = ["wrk", "-t1", f"-c{CONNECTION_COUNT}", f"-d{duration_seconds}s"]
        command += ["--timeout", "30s", "-s", "load.lua", request.url]
        output = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True)
    measured_rate, p99_ms, failure_count = map(float, output.stdout.rpartition("metrics")[2].split())
    if failure_count:
        raise RuntimeError(f"{failure_count:.0f} requests to {request.url} failed")
    return LoadResult(measured_rate, p99_ms)
