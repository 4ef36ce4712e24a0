"""Send SIGKILL at random times during continuous updates and stream captures."""

import random
import secrets
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count

import httpx
import redis

from rotorwatch.streams.redis import keys
from rotorwatch.streams.redis.producer import Producer
from tests.support.chaos import processes, state
from tests.support.service import wait_until

KILL_TARGETS = ("service", "trainer", "redis")
SETTINGS = {"takeover_seconds": 1, "history_points": keys.MAX_RESULTS, "keep_versions": 3}

_LABELS = ("healthy", "chipped")
_CAPTURE_INTERVAL_SECONDS = 0.03
_MAX_KILL_DELAY_SECONDS = 0.4


@dataclass(frozen=True)
class CrashReport:
    kill_counts: Counter
    update_count: int
    resumed_count: int
    failed_count: int
    capture_count: int
    version_count: int


class _TrafficGenerator:
    """Retries each update with its idempotency key until it is acknowledged, and sends captures without retries."""

    def __init__(self, services):
        self.name = f"chaos-{secrets.token_hex(4)}"
        self.redis = services[0].create_redis_client()
        self.jobs, self.entry_ids = [], []
        self.stop_event = threading.Event()
        self._urls = [service.url for service in services]

    def submit_updates(self, label):
        with httpx.Client(timeout=180) as http:
            for seed in count():
                body = state.build_update_body(self.name, label, seed)
                headers = {"Idempotency-Key": f"{self.name}{label}{seed}"}
                job_id = self._request_with_retry(http, "POST", "/update", json=body, headers=headers)["job"]
                get_job = partial(self._request_with_retry, http, "GET", f"/jobs/{job_id}")
                while (job := get_job())["state"] not in ("done", "failed"):
                    time.sleep(0.05)
                self.jobs.append(job)
                if self.stop_event.is_set():
                    return

    def stream_captures(self):
        producer = Producer(self.redis)
        for index in range(keys.MAX_RESULTS // 2):
            with suppress(redis.RedisError):
                self.entry_ids += producer.send_captures([state.generate_capture(index, self.name)])
            if self.stop_event.wait(_CAPTURE_INTERVAL_SECONDS):
                return

    def _request_with_retry(self, http, method, path, **request_options):
        def try_request():
            with suppress(httpx.TransportError):
                response = http.request(method, random.choice(self._urls) + path, **request_options)
                assert response.status_code in (200, 202, 503), response.text
                return response.is_success and response.json()
            return None

        return wait_until(try_request, 180, f"a response to {method} {path}")


def run_scenario(services, server, kill_targets, seed):
    """`server` is the replicas' `RedisServer`, or None for a private Redis. `state.MODEL_NAME` must exist."""
    rng, traffic = random.Random(seed), _TrafficGenerator(services)
    initial_result_count = len(state.wait_for_results(traffic.redis))
    with ThreadPoolExecutor() as executor:
        futures = [
            executor.submit(traffic.stream_captures),
            *(executor.submit(traffic.submit_updates, label) for label in _LABELS),
        ]

        def wait_for_next_update():
            # Otherwise most kills would hit a trainer that is still starting and has no job in progress.
            finished_count = len(traffic.jobs)
            wait_until(
                lambda: len(traffic.jobs) > finished_count or any(map(_has_failed, futures)),
                300,
                "an update to finish",
            )

        try:
            for kill_target in kill_targets:
                wait_for_next_update()
                time.sleep(rng.uniform(0, _MAX_KILL_DELAY_SECONDS))
                _kill_and_restart(kill_target, rng.choice(services), server)
                wait_until(
                    lambda: all(service.is_endpoint_ok("/readyz") for service in services),
                    description="recovery",
                )
        finally:
            traffic.stop_event.set()
    for future in futures:
        future.result()
    return CrashReport(
        Counter(kill_targets),
        *_check_updates(services[0], traffic),
        _check_captures(services[0], traffic, initial_result_count),
        state.check_versions(traffic.redis),
    )


def _has_failed(future):
    return future.done() and future.exception()


def _kill_and_restart(kill_target, service, server):
    if kill_target == "service":
        # The old private Redis may still be closing its files when the new service starts.
        descendant_pids = processes.list_descendant_pids(service)
        service.stop(signal.SIGKILL)
        assert "Traceback" not in service.log, service.log
        service.start()
        processes.wait_for_exit(descendant_pids)
    elif kill_target == "redis" and server:
        server.stop(signal.SIGKILL)
        server.start()
    else:
        find_process = (
            processes.wait_for_trainer if kill_target == "trainer" else processes.wait_for_private_redis
        )
        processes.kill_process(find_process(service).pid)


def _check_updates(service, traffic):
    """Check that each acknowledged update was applied exactly once, or failed after too many interruptions."""
    done_jobs = [job for job in traffic.jobs if job["state"] == "done"]
    failed_jobs = [job for job in traffic.jobs if job["state"] == "failed"]
    assert all("interrupted" in job["detail"] for job in failed_jobs), failed_jobs
    assert sorted(job["version"] for job in done_jobs) == list(range(1, len(done_jobs) + 1))
    promoted_counts = Counter(job["teaches"][0] for job in done_jobs if job["promoted"])
    assert state.get_recording_counts(service, traffic.name) == promoted_counts
    return len(traffic.jobs), sum(job["attempts"] > 1 for job in done_jobs), len(failed_jobs)


def _check_captures(service, traffic, initial_result_count):
    """Check that each capture Redis accepted has exactly one result, history point and alarm state update."""
    results = state.wait_for_results(traffic.redis)
    added_entry_count = traffic.redis.xinfo_stream(keys.CAPTURE_STREAM)["entries-added"]
    assert len(dict(results)) == len(results) == added_entry_count
    assert set(traffic.entry_ids) <= dict(results).keys()
    assert service.client.get_status().stream_lost == 0
    responses = [response for _, response in results[initial_result_count:]]
    return len(state.check_alarms(service, traffic.name, responses))
