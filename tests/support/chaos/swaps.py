"""Measure memory growth over repeated model swaps, and the time a swap takes to reach all replicas."""

import time
from dataclasses import dataclass

from rotorwatch.models.artifacts.serialization import serialize_model
from tests.support.chaos import processes, state
from tests.support.service import wait_until
from tests.support.tones import generate_resonance_signal, train_initial_model

_MODEL_NAME = "swapped"
_FILE_COUNT = 12
_BYTES_PER_MEGABYTE = 1 << 20
# Allocator noise is a few megabytes. A leak of each version would exceed one megabyte per swap.
_PROCESS_TOLERANCE_MEGABYTES, _REDIS_TOLERANCE_MEGABYTES = 12, 2


@dataclass(frozen=True)
class MemoryUsage:
    """In megabytes. `redis` is the size of the stored data; the other two are process RSS."""

    service_resident: float
    redis: float
    redis_resident: float


def measure_memory(service, client):
    """Sum Redis's data per key, because `used_memory` includes transient buffers."""
    stored_bytes = sum(client.memory_usage(key, samples=0) or 0 for key in client.scan_iter())
    return MemoryUsage(
        processes.get_resident_megabytes(service),
        stored_bytes / _BYTES_PER_MEGABYTE,
        client.info("memory")["used_memory_rss"] / _BYTES_PER_MEGABYTE,
    )


def run_scenario(service, swap_count):
    """Alternate uploads and rollbacks. Return the memory usage once pruning starts, and `swap_count` swaps later."""
    model_files = [_train_model_file(seed) for seed in range(_FILE_COUNT)]
    client = service.create_redis_client()

    def swap_model(index):
        if index % 2:
            version = service.client.activate_version(_MODEL_NAME, index // 2 or 1).version
        else:
            version = service.client.upload_model(_MODEL_NAME, model_files[index // 2 % _FILE_COUNT]).version
        capture = state.generate_capture(0, model=_MODEL_NAME)
        diagnosis = service.client.diagnose_capture(capture).diagnoses[_MODEL_NAME]
        assert (diagnosis.version, diagnosis.label) == (version, "healthy")

    for index in range(2 * _FILE_COUNT):
        swap_model(index)
    before = measure_memory(service, client)
    for index in range(swap_count):
        swap_model(2 * _FILE_COUNT + index)
    after = measure_memory(service, client)
    state.check_versions(client)
    assert after.service_resident < before.service_resident + _PROCESS_TOLERANCE_MEGABYTES, (before, after)
    assert after.redis < before.redis + _REDIS_TOLERANCE_MEGABYTES, (before, after)
    return before, after


def _train_model_file(seed):
    healthy_recording = generate_resonance_signal("healthy", 500, seed, 12)
    chipped_recording = generate_resonance_signal("chipped", 1500, seed, 12)
    return serialize_model(train_initial_model(healthy_recording, chipped_recording).model)


def measure_propagation_seconds(services, model, version):
    """Return the seconds from activating `version` on one replica until every replica serves it."""
    start_time, probe = time.monotonic(), state.generate_capture(0, model=model)
    services[0].client.activate_version(model, version)
    for service in services:
        wait_until(lambda s=service: s.client.diagnose_capture(probe).diagnoses[model].version == version)
    return time.monotonic() - start_time
