"""Compare /diagnose with plain FastAPI and LitServe, and measure its latency during an update.

python -m benchmarks.serving
"""

import json
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import httpx
import numpy as np

from benchmarks.load import LoadRequest, LoadResult, run_load_test
from benchmarks.timing import ComparisonRow, format_comparison_table, measure_interleaved
from benchmarks.workloads import (
    CONDITIONS,
    SAMPLE_RATE,
    serve_kacformer,
    simulate_signal,
    simulate_windows,
    train_kacformer,
)
from rotorwatch.models.artifacts.serialization import serialize_model
from rotorwatch.streams.conversion import build_capture
from tests.support.service import Service, find_free_port, wait_until

_BINARY_MEDIA_TYPE = "application/octet-stream"
_LOAD_SECONDS = 2


def run_benchmark(round_count: int = 3) -> Iterator[ComparisonRow]:
    samples = simulate_windows(1)[0].samples
    json_body = json.dumps(
        {"samples": samples[0].tolist(), "sample_rate": SAMPLE_RATE, "model": "raw"}
    ).encode()
    with ExitStack() as stack:
        service = stack.enter_context(serve_kacformer())
        model_path = service.directory / "model.safetensors"
        model_path.write_bytes(serialize_model(train_kacformer()))
        fastapi_url = stack.enter_context(_run_peer_server("fastapi", model_path))
        requests = {
            "json": LoadRequest(f"{service.url}/diagnose", json_body),
            "binary": LoadRequest(
                f"{service.url}/diagnose?sample_rate={SAMPLE_RATE}&model=raw",
                samples.tobytes(),
                _BINARY_MEDIA_TYPE,
            ),
            "plain json": LoadRequest(f"{fastapi_url}/json", json_body),
            "plain binary": LoadRequest(f"{fastapi_url}/binary", samples.tobytes(), _BINARY_MEDIA_TYPE),
        }
        if find_spec("litserve"):
            litserve_url = stack.enter_context(_run_peer_server("litserve", model_path))
            requests["litserve"] = LoadRequest(f"{litserve_url}/json", json_body)
        else:
            print("Skipping LitServe: pip install litserve", file=sys.stderr)
        _check_agreement(list(requests.values()))
        load_results = _run_interleaved_load_tests(requests, round_count)
        for body_format, rotorwatch_key, peer_name, peer_key, target_ratio in (
            ("JSON", "json", "plain FastAPI, convkan", "plain json", 8),
            ("binary", "binary", "plain FastAPI, convkan", "plain binary", 12),
            ("JSON", "json", "LitServe, rotorwatch's model", "litserve", 2),
        ):
            if peer_key in load_results:
                yield ComparisonRow(
                    f"/diagnose, one window, {body_format}",
                    peer_name,
                    load_results[rotorwatch_key].requests_per_second,
                    load_results[peer_key].requests_per_second,
                    "requests/s",
                    target_ratio,
                    higher_is_better=True,
                )
        p99_latencies_ms = load_results["json"].p99_ms, load_results["plain json"].p99_ms
        yield ComparisonRow(
            "/diagnose, one window, JSON, p99",
            "plain FastAPI, convkan",
            *p99_latencies_ms,
            "ms",
            target_ratio=5,
        )
        yield _compare_latency_during_update(
            service, requests["json"], load_results["json"].requests_per_second / 2, round_count
        )


def _check_agreement(requests: list[LoadRequest]) -> None:
    def fetch_probabilities(request: LoadRequest) -> list[float]:
        response_body = request.send_once().json()
        return list(response_body.get("diagnoses", {"raw": response_body})["raw"]["probabilities"].values())

    expected, *peer_probabilities = map(fetch_probabilities, requests)
    for actual in peer_probabilities:
        np.testing.assert_allclose(actual, expected, atol=1e-4, err_msg="the servers' probabilities differ")


def _run_interleaved_load_tests(requests: dict[str, LoadRequest], round_count: int) -> dict[str, LoadResult]:
    load_results: dict[str, list[LoadResult]] = {name: [] for name in requests}

    def measure_throughput(name: str) -> float:
        load_results[name].append(run_load_test(requests[name], _LOAD_SECONDS))
        return load_results[name][-1].requests_per_second

    throughputs = measure_interleaved(
        [lambda name=name: measure_throughput(name) for name in requests], round_count
    )
    p99_latencies_ms = (
        statistics.median(result.p99_ms for result in results) for results in load_results.values()
    )
    return dict(zip(requests, map(LoadResult, throughputs, p99_latencies_ms), strict=True))


def _compare_latency_during_update(
    service: Service, request: LoadRequest, requests_per_second: float, round_count: int
) -> ComparisonRow:
    """Compare p99 latency with and without a KACFormer training job, which is canceled after each measurement."""
    recordings = [(condition, build_capture(simulate_signal(condition, 30))) for condition in CONDITIONS]

    def measure_p99_during_training() -> float:
        job_id = service.client.submit_update("training", recordings, {"method": "kacformer", "epochs": 500})
        wait_until(lambda: service.http.get(f"/jobs/{job_id}").json()["progress"] > 0, 120)
        p99_ms = run_load_test(request, 2 * _LOAD_SECONDS, requests_per_second).p99_ms
        service.http.delete(f"/jobs/{job_id}").raise_for_status()
        return p99_ms

    def measure_p99_without_training() -> float:
        return run_load_test(request, 2 * _LOAD_SECONDS, requests_per_second).p99_ms

    training_p99_ms, baseline_p99_ms = measure_interleaved(
        [measure_p99_during_training, measure_p99_without_training], round_count
    )
    return ComparisonRow(
        "/diagnose at half load during an update, p99",
        "rotorwatch without an update",
        training_p99_ms,
        baseline_p99_ms,
        "ms",
        target_ratio=0.5,
    )


@contextmanager
def _run_peer_server(framework: str, model_path: Path) -> Iterator[str]:
    port = find_free_port()
    command = [sys.executable, "-m", "benchmarks.peer_servers", framework, str(model_path), str(port)]
    single_thread_environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(
        command, env=single_thread_environment, stdout=subprocess.DEVNULL, process_group=0
    )
    url = f"http://127.0.0.1:{port}"

    def is_listening() -> bool:
        assert process.poll() is None, f"the {framework} peer did not start"
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").status_code in (200, 404)
        return False

    try:
        wait_until(is_listening, 120)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


if __name__ == "__main__":
    print(format_comparison_table(list(run_benchmark())))
