"""Measure the latency and memory use of CLI commands and HTTP endpoints, on small and large inputs.

python -m benchmarks.latencies
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.load import LoadRequest
from benchmarks.timing import format_markdown_table
from benchmarks.workloads import (
    MACHINE_FIELDS,
    SAMPLE_RATE,
    simulate_signal,
    simulate_windows,
    train_kacformer,
)
from rotorwatch.models.artifacts.serialization import serialize_model
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from rotorwatch.streams.conversion import build_capture
from tests.support.service import Service

Measurement = tuple[str, str]

_SAMPLE_RATE = 25_600
_CLI_OPTIONS = ("--sample-rate", str(_SAMPLE_RATE), "--rpm", "1500", "--bearing", "6205")
_MODEL_COUNT = _CLASS_COUNT = 50
_SENSOR_COUNT = 500


def run_benchmark(round_count: int = 3) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        samples = simulate_signal("outer_race", 10, sample_rate=_SAMPLE_RATE, channel_count=3).samples
        large_csv_path = _write_csv(directory / "large.csv", samples, repeat_count=11)
        yield from _measure_cli(directory, large_csv_path, round_count)
        service = Service(directory / "service")
        yield "`rotorwatch serve` until ready", _measure_median_duration(service.start, 1)
        try:
            yield "Memory of an idle replica", f"{_read_memory_megabytes(service, 'VmRSS'):.0f} MB"
            yield from _measure_long_captures(service, round_count)
            yield from _measure_updates(service, large_csv_path)
            yield from _measure_fleet(service, round_count)
        finally:
            service.stop()


def _measure_cli(directory: Path, large_csv_path: Path, round_count: int) -> Iterator[Measurement]:
    def measure_command(*arguments: object, run_count: int = round_count) -> str:
        command = [Path(sys.executable).with_name("rotorwatch"), *map(str, arguments)]
        return _measure_median_duration(
            lambda: subprocess.run(command, check=True, capture_output=True), run_count
        )

    samples = simulate_signal("inner_race", 1, sample_rate=_SAMPLE_RATE).samples
    csv_bytes = _write_csv(directory / "small.csv", samples, repeat_count=1).read_bytes()
    paths = [directory / f"{index}.csv" for index in range(1000)]
    for path in paths:
        path.write_bytes(csv_bytes)
    yield "`rotorwatch --help`", measure_command("--help")
    yield "`diagnose`, one CSV of one second", measure_command("diagnose", paths[0], *_CLI_OPTIONS)
    batch_duration = measure_command("diagnose", *paths, *_CLI_OPTIONS, "--json", run_count=1)
    yield "`diagnose --json`, 1,000 such files", batch_duration
    large_file_duration = measure_command("diagnose", large_csv_path, *_CLI_OPTIONS)
    yield f"`diagnose`, a CSV of {_format_file_size(large_csv_path)}", large_file_duration


def _measure_long_captures(service: Service, round_count: int) -> Iterator[Measurement]:
    """Measure captures of two sizes, to show whether time and memory scale linearly."""
    base_samples = simulate_signal("outer_race", 6, sample_rate=100_000, channel_count=3).samples
    fields = {"sample_rate": 100_000, **MACHINE_FIELDS}
    query = "&".join(f"{name}={value}" for name, value in fields.items())
    for body_format in ("binary", "JSON"):
        for repeat_count in (1, 10):
            samples = np.tile(base_samples, repeat_count)
            if body_format == "binary":
                url = f"{service.url}/diagnose?{query}&channels=3"
                request = LoadRequest(url, samples.tobytes(), "application/octet-stream")
            else:
                body = msgspec.json.encode({**fields, "samples": samples.astype(float).round(5).tolist()})
                request = LoadRequest(f"{service.url}/diagnose", body)
            Path(f"/proc/{service.process.pid}/clear_refs").write_text("5")  # resets the peak RSS, VmHWM
            initial_megabytes = _read_memory_megabytes(service, "VmRSS")
            duration_text = _measure_median_duration(request.send_once, round_count)
            added_megabytes = _read_memory_megabytes(service, "VmHWM") - initial_megabytes
            workload = (
                f"/diagnose, {6 * repeat_count} s of 3 channels at 100 kHz, "
                f"{body_format} ({len(request.body) / 1e6:.0f} MB)"
            )
            yield workload, f"{duration_text}, peak memory +{added_megabytes:.0f} MB"


def _measure_updates(service: Service, large_csv_path: Path) -> Iterator[Measurement]:
    def upload_csv() -> None:
        with large_csv_path.open("rb") as file:
            form = {"model": "large", "label": "outer_race", "sample_rate": _SAMPLE_RATE}
            assert service.http.post("/update?wait=true", data=form, files={"file": file}).json()["promoted"]

    def measure_update(recordings: list[tuple[str, Capture]]) -> str:
        def submit_recordings() -> None:
            assert service.client.update_model("classes", recordings).state == "done"

        return _measure_median_duration(submit_recordings, 1)

    yield (
        f"/update from a CSV of {_format_file_size(large_csv_path)}",
        _measure_median_duration(upload_csv, 1),
    )
    class_recordings = [
        (f"class {index}", build_capture(simulate_signal("outer_race", 10, seed=index)))
        for index in range(_CLASS_COUNT + 1)
    ]
    yield f"/update with {_CLASS_COUNT} classes of 10 s", measure_update(class_recordings[:-1])
    yield "/update with one additional class", measure_update(class_recordings[-1:])


def _measure_fleet(service: Service, round_count: int) -> Iterator[Measurement]:
    model_bytes, (window,) = serialize_model(train_kacformer()), simulate_windows(1)
    service.client.upload_model("model-0", model_bytes)
    initial_megabytes, model_indices = _read_memory_megabytes(service, "VmRSS"), iter(range(1, _MODEL_COUNT))
    upload_duration = _measure_median_duration(
        lambda: service.client.upload_model(f"model-{next(model_indices)}", model_bytes), _MODEL_COUNT - 1
    )
    yield "Uploading and activating a KACFormer", upload_duration
    added_megabytes = _read_memory_megabytes(service, "VmRSS") - initial_megabytes
    yield "Memory per loaded KACFormer", f"{added_megabytes / (_MODEL_COUNT - 1):.1f} MB"

    def request_diagnosis(request_index: int, model_count: int, sensor: str | None = None) -> object:
        metadata = CaptureMetadata(
            sample_rate=SAMPLE_RATE, model=f"model-{request_index % model_count}", sensor=sensor
        )
        return service.client.diagnose_capture(Capture(metadata, window.samples))

    request_indices = iter(range(10**9))
    for model_count in (1, _MODEL_COUNT):
        duration = _measure_median_duration(
            lambda n=model_count: request_diagnosis(next(request_indices), n), 500
        )
        yield f"/diagnose, one client, round-robin over {model_count} of {_MODEL_COUNT} models", duration
    duration = _measure_median_duration(lambda: request_diagnosis(0, 1, "sensor-0"), 200)
    yield "/diagnose, one client, with a sensor", duration
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: request_diagnosis(i, _MODEL_COUNT, f"sensor-{i}"), range(_SENSOR_COUNT)))
    for path in ("/sensors", "/metrics"):
        duration = _measure_median_duration(
            lambda p=path: service.http.get(p).raise_for_status(), 3 * round_count
        )
        yield f"GET {path} at {_SENSOR_COUNT} sensors", duration


def _measure_median_duration(operation: Callable[[], object], round_count: int) -> str:
    durations = []
    for _ in range(round_count):
        start_time = time.perf_counter()
        operation()
        durations.append(time.perf_counter() - start_time)
    median_seconds = statistics.median(durations)
    return f"{median_seconds:.2f} s" if median_seconds >= 0.1 else f"{1e3 * median_seconds:.1f} ms"


def _read_memory_megabytes(service: Service, field_name: str) -> float:
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.findall(rf"{field_name}:\s*(\d+)", status)[0]) / 1e3


def _write_csv(path: Path, samples: np.ndarray, repeat_count: int) -> Path:
    np.savetxt(path, samples.T, "%.6f", ",")
    path.write_bytes(path.read_bytes() * repeat_count)
    return path


def _format_file_size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.0f} MB"


def build_latency_report(round_count: int = 3) -> str:
    return format_markdown_table([("Workload", "Result"), *run_benchmark(round_count)])


if __name__ == "__main__":
    print(build_latency_report())
