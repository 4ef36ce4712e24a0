"""Jobs whose model, record or Redis server changes between training and commit."""

import asyncio
import signal
import threading

import pytest

from rotorwatch.service.settings import Settings
from rotorwatch.service.store import keys
from rotorwatch.service.store.jobs import JobStore
from rotorwatch.service.store.models import ModelStore
from rotorwatch.service.store.versions import serialize_version
from rotorwatch.service.updates import job_runner
from rotorwatch.service.updates.parameters import UpdateParameters, serialize_job_input
from rotorwatch.streams.contract.jobs import Job
from tests.support.async_runner import run_async_test
from tests.support.tones import generate_resonance_signal, train_initial_model


async def run_job_with_interference(client, redis_server, interfere):
    """Update a model that has two versions. Return the failure reason, the training count and the active version."""
    jobs, models, loop = JobStore(client, 60), ModelStore(client, Settings()), asyncio.get_running_loop()
    for label, frequency_hz in (("loose", 2500), ("healthy", 500)):
        model = train_initial_model(generate_resonance_signal(label, frequency_hz, 0)).model
        await models.add_version("m", serialize_version(model, "upload"))
    await jobs.submit_job(
        Job(job="a", model="m", created=0),
        serialize_job_input(UpdateParameters("m"), [generate_resonance_signal("chipped", 1500, 0)]),
    )
    snapshot, original_update_model, update_results = await jobs.claim_job(), job_runner.update_model, []

    def update_and_interfere(*arguments):
        update_results.append(original_update_model(*arguments))
        asyncio.run_coroutine_threadsafe(interfere(jobs, models, len(update_results)), loop).result()
        return update_results[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROTORWATCH_REDIS_URL", redis_server.url)
        patch.setenv("ROTORWATCH_DEVICE", "cpu")
        patch.setattr(job_runner, "update_model", update_and_interfere)
        patch.setattr(job_runner, "configure_logging", lambda: None)
        failure = await asyncio.to_thread(job_runner.run_job, snapshot.raw, lambda progress: None)
    return failure, len(update_results), (await models.get_record("m")).get_version(None)


@run_async_test
async def test_job_after_rollback_retrains_from_active_version(client, redis_server):
    failure, training_count, active_version = await run_job_with_interference(
        client, redis_server, lambda _, models, n: models.activate_version("m", 1)
    )
    assert (failure, training_count) == (None, 2)
    assert (active_version.version, active_version.parent) == (3, "m@1")
    assert active_version.classes == ("loose", "chipped")


@run_async_test
async def test_job_under_repeated_swaps_fails_at_retry_limit(client, redis_server):
    failure, _, active_version = await run_job_with_interference(
        client, redis_server, lambda _, models, n: models.activate_version("m", 2 - n % 2)
    )
    assert "swapped 10 times" in failure
    assert "chipped" not in active_version.classes


@run_async_test
async def test_job_canceled_during_training_commits_nothing(client, redis_server):
    _, _, active_version = await run_job_with_interference(
        client, redis_server, lambda jobs, *_: jobs.cancel_job("a")
    )
    assert active_version.version == await client.hlen(keys.get_manifests_key("m")) == 2


@run_async_test
async def test_job_result_survives_redis_crash(client, redis_server):
    restart_timer = threading.Timer(0.3, redis_server.start)

    async def crash_redis(*_):
        redis_server.stop(signal.SIGKILL)
        restart_timer.start()

    failure, training_count, active_version = await run_job_with_interference(
        client, redis_server, crash_redis
    )
    restart_timer.join()
    assert (failure, training_count, active_version.classes) == (None, 1, ("healthy", "chipped"))
