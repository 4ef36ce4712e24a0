import numpy as np

from rotorwatch.replay.simulator import sample_machine, simulate_capture
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from rotorwatch.streams.redis.producer import Producer, ResultReader
from tests.support.requests import build_bearing_body, request_diagnosis
from tests.support.service import Service, wait_until


def generate_captures():
    """Yield captures that reach different kernels and array layouts: rates, channels, lengths and defects."""
    for sample_rate, channel_count, seconds in (
        (25_600, 1, 1),
        (12_000, 3, 2.3),
        (2560, 2, 9),
        (97_656, 1, 3),
    ):
        fields = {"sample_rate": sample_rate, "rpm": 1730, "bearing": "6203"}
        machine = sample_machine(1, channel_count=channel_count, **fields)
        samples = simulate_capture(machine, "outer_race", 0.7, duration_seconds=seconds).samples
        drift = 100 * np.exp(-np.linspace(0, 3, samples.shape[1], dtype=np.float32))
        for variant in (samples, np.clip(samples, -0.05, 0.05), samples + drift, 0 * samples):
            yield Capture(
                CaptureMetadata(**fields, unit="g", sensor=f"pump-{sample_rate}", evidence=True), variant
            )
        yield Capture(CaptureMetadata(**fields, unit="mm/s"), samples)


def test_diagnosis_compiles_and_imports_nothing_after_readiness(tmp_path, monkeypatch):
    for name in ("PYTHONPROFILEIMPORTTIME", "NUMBA_DEBUG_CACHE", "PYTHONUNBUFFERED"):
        monkeypatch.setenv(name, "1")
    with Service(tmp_path) as service:
        client, startup_log = service.create_redis_client(), service.log
        assert all(marker in startup_log for marker in ("import time:", "[cache]"))
        request_diagnosis(service, build_bearing_body())
        csv_text = "Time;Acceleration (g)\n" + "".join(f"{i / 12_800:.8f};{i % 7}\n" for i in range(12_800))
        files, fields = {"file": ("pump.csv", csv_text.replace(".", ","))}, {"rpm": 1500, "bearing": "6205"}
        service.http.post("/diagnose", files=files, data=fields).raise_for_status()
        captures, results, reader = list(generate_captures()), {}, ResultReader(client)
        for capture in captures:
            service.client.diagnose_capture(capture)
        Producer(client).send_captures(captures)
        wait_until(lambda: results.update(reader.read_results(0.1)) or len(results) == len(captures))
        assert service.log.removeprefix(startup_log) == ""
