"""Limits and race conditions of the stores, on a real Redis without a service."""

import asyncio
import sys
import time

import numpy as np
import pytest
from redis.exceptions import RedisError

from rotorwatch.models.condition.quality import SignalQuality
from rotorwatch.models.errors import InputError
from rotorwatch.models.inference.pipeline import InferenceResult
from rotorwatch.models.inference.predictor import Diagnosis
from rotorwatch.service.errors import BusyError, ConflictError
from rotorwatch.service.observability import metrics
from rotorwatch.service.settings import Settings
from rotorwatch.service.store import jobs as job_store
from rotorwatch.service.store import keys
from rotorwatch.service.store.capture_buffer import BufferEntry, CaptureBuffer
from rotorwatch.service.store.connection import RedisCircuitBreaker
from rotorwatch.service.store.jobs import JobStore
from rotorwatch.service.store.models import ModelStore
from rotorwatch.service.store.sensor_registry import SensorRegistry
from rotorwatch.service.store.sensor_states import SensorStateStore
from rotorwatch.service.store.versions import ModelRecord, serialize_version
from rotorwatch.service.supervision.periodic_task import PeriodicTask
from rotorwatch.service.updates import supervisor
from rotorwatch.service.updates.supervisor import TrainerSupervisor
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from rotorwatch.streams.contract.jobs import Job
from rotorwatch.streams.contract.sensors import SensorConfig
from rotorwatch.streams.redis.transaction import Transaction
from tests.support.async_runner import run_async_test
from tests.support.tones import generate_resonance_signal, train_initial_model


def build_job(name, model="m", **fields):
    return Job(job=name, model=model, created=time.time(), **fields)


def build_buffer_entry(sensor, timestamp, sample_count=1000, ring="recent"):
    return BufferEntry(
        sensor,
        timestamp,
        ring,
        Capture(CaptureMetadata(sample_rate=1000), np.ones((1, sample_count), np.float32)),
    )


@run_async_test
async def test_job_input_round_trips_and_duplicate_submit_leaves_no_keys(client):
    jobs, parts = JobStore(client, 60), [b"head", b"", np.random.default_rng(0).bytes(9 << 20), b"tail"]
    await asyncio.gather(jobs.submit_job(build_job("a"), parts), jobs.submit_job(build_job("a"), parts))
    assert await jobs.read_input("a") == parts
    assert await client.ttl(keys.get_job_input_key("a")) == -1
    assert len(await jobs.list_unfinished_jobs()) == 1
    assert not await client.keys(keys.get_job_upload_key("*"))


@run_async_test
async def test_waiting_and_finished_jobs_are_bounded(client):
    jobs = JobStore(client, 60)
    with pytest.MonkeyPatch.context() as patch:
        for name, limit in (("MAX_WAITING_JOBS", 3), ("MAX_WAITING_BYTES", 100), ("MAX_FINISHED_JOBS", 2)):
            patch.setattr(job_store, name, limit)
        with pytest.raises(BusyError):
            await jobs.submit_job(build_job("large"), [bytes(101)])
        outcomes = await asyncio.gather(
            *(jobs.submit_job(build_job(n), [b"x"]) for n in "abcde"), return_exceptions=True
        )
        assert sum(isinstance(outcome, BusyError) for outcome in outcomes) == 2
        await asyncio.gather(
            *(jobs.cancel_job(snapshot.job.job) for snapshot in await jobs.list_unfinished_jobs())
        )
        await jobs.submit_job(build_job("last"), [b"x"])
        await jobs.cancel_job("last")
    assert await client.hlen(keys.JOBS) == await client.llen(keys.FINISHED_JOBS) == 2
    assert not await client.keys("rotorwatch:job-[iu]*")


@run_async_test
async def test_reclaimed_job_is_fenced_from_previous_owner(client):
    jobs = JobStore(client, 60)
    await jobs.submit_job(build_job("a"), [b"x"])
    first_claim = await jobs.claim_job()
    assert await jobs.claim_job() is None
    await client.delete(keys.get_job_lease_key("a"))
    second_claim = await jobs.claim_job()
    assert not await jobs.renew_lease(first_claim, 0.5)
    assert not await jobs.fail_job(first_claim, "too late")
    assert await jobs.renew_lease(second_claim, 0.5)


@pytest.mark.parametrize("program", ["input()", "import time; time.sleep(600)"], ids=["exits", "hangs"])
@run_async_test
async def test_job_with_dead_or_hung_trainer_fails_with_detail(client, program):
    jobs = JobStore(client, 60)
    await jobs.submit_job(build_job("a"), [b"x"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(supervisor, "_HEARTBEAT_TIMEOUT_SECONDS", 0.1)
        patch.setattr(supervisor, "RESTART_DELAY_SECONDS", 0)
        trainer_supervisor = TrainerSupervisor(jobs, Settings(), {}, [sys.executable, "-S", "-c", program])
        while not (job := await jobs.get_job("a")).is_finished:
            await trainer_supervisor.process_next_job()
        await trainer_supervisor.close()
    assert job.state == "failed"
    assert "interrupted 3 times" in job.detail


@run_async_test
async def test_concurrent_sensor_creation_respects_max_sensors(client):
    states = SensorStateStore(client, Settings(max_sensors=3))
    registry = SensorRegistry(
        client, ModelStore(client, Settings()), states, CaptureBuffer(client, Settings())
    )
    creations = (registry.register_sensor(str(n), SensorConfig()) for n in range(6))
    outcomes = await asyncio.gather(*creations, return_exceptions=True)
    conflict_count = sum(isinstance(outcome, ConflictError) for outcome in outcomes)
    assert conflict_count == len(await states.list_states()) == 3


@run_async_test
async def test_capture_buffer_stays_within_byte_limit(client):
    buffer = CaptureBuffer(client, Settings(buffer_bytes=320_000))
    for timestamp in range(5):
        await buffer.add_captures(
            [build_buffer_entry(f"s|{n}", timestamp) for n in range(200)], sensor_count=1
        )
        await buffer.add_captures(
            [build_buffer_entry("long", timestamp, 1_000_000, "unfamiliar")], sensor_count=1
        )
    assert 250_000 < sum(map(len, await client.hvals(keys.BUFFER))) <= 320_000
    (newest,) = await buffer.get_captures("long", 0, 9)
    assert newest.samples.nbytes == 320_000 // 32


@run_async_test
async def test_capture_buffer_expiry_removes_all_keys(client):
    await CaptureBuffer(client, Settings()).add_captures(
        [build_buffer_entry("a", 1), build_buffer_entry("b", 2, ring="unfamiliar")], sensor_count=2
    )
    await CaptureBuffer(client, Settings()).evict_expired()
    assert await client.hlen(keys.BUFFER) == 2
    await CaptureBuffer(client, Settings(buffer_seconds=1e-6)).evict_expired()
    assert await client.keys("rotorwatch:buffer*") == []


def test_classes_over_limit_share_one_metric_series(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_CLASS_SERIES", 1)
    recordings = generate_resonance_signal("a", 500, 0), generate_resonance_signal("b", 1500, 0)
    version = serialize_version(train_initial_model(*recordings).model, "upload").version
    service_metrics = metrics.Metrics("cpu")
    service_metrics.record_swaps({"m": ModelRecord("m", version.version, (version,))}, ())
    quality = SignalQuality("ok", (1.0,), None, None)
    service_metrics.record_batch(
        [InferenceResult(None, quality, {"m": Diagnosis(label, None, [], False)}) for label in "abb"]
    )
    (family,) = (
        metric_family
        for metric_family in service_metrics.registry.collect()
        if metric_family.name == "rotorwatch_diagnoses"
    )
    assert {sample.labels["label"]: sample.value for sample in family.samples} == {"a": 1, "(other)": 2}


@run_async_test
async def test_redis_with_eviction_policy_is_rejected(client, redis_server):
    circuit_breaker = RedisCircuitBreaker(redis_server.url)
    await client.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    with pytest.raises(InputError, match="noeviction"):
        await circuit_breaker.check_health()
    with pytest.raises(RedisError):
        await Transaction().commit(circuit_breaker.client)
    assert not await client.dbsize()
    await client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")
    await circuit_breaker.check_health()
    assert await Transaction().commit(circuit_breaker.client)
    await circuit_breaker.close()


@run_async_test
async def test_periodic_task_failing_or_hanging_is_not_alive(client):
    async def raise_error():
        raise KeyError

    tasks = [
        PeriodicTask("failing", raise_error, 0),
        PeriodicTask("hanging", asyncio.Event().wait, 0, step_timeout=0.01),
        PeriodicTask("healthy", client.ping, 0.01),
    ]
    await asyncio.sleep(0)
    await asyncio.sleep(0.05)
    assert [task.is_alive for task in tasks] == [False, False, True]
    for task in tasks:
        await task.stop()
