"""Three replicas on one Redis."""

import re

import pytest

from rotorwatch.service.store import keys
from rotorwatch.streams.contract.capture import encode_capture
from rotorwatch.streams.redis import keys as stream_keys
from rotorwatch.streams.redis.producer import Producer
from tests.support.chaos import crashes, processes, state, swaps
from tests.support.requests import run_update
from tests.support.service import Service, wait_until


@pytest.fixture(scope="module")
def replicas(redis_server, start_services, tmp_path_factory):
    directories = [tmp_path_factory.mktemp("replica") for _ in range(3)]
    return start_services(
        *(Service(directory, redis_url=redis_server.url, **crashes.SETTINGS) for directory in directories)
    )


def get_processed_count(replica):
    metric_match = re.search(
        r'stream_captures_total\{outcome="answered"\} (\S+)', replica.http.get("/metrics").text
    )
    return float(metric_match[1])


def wait_for_renewal(read_claim):
    """Wait until the (freshness, owner) pair from `read_claim` shows a higher freshness with the same owner."""
    observations = [read_claim()]

    def is_renewed():
        observations.append(read_claim())
        (previous_freshness, previous_owner), (current_freshness, current_owner) = observations[-2:]
        return current_freshness > previous_freshness and current_owner == previous_owner

    wait_until(is_renewed, description="a renewal")


def suspend_trainers(replicas):
    return processes.suspend_process(*(processes.wait_for_trainer(replica).pid for replica in replicas))


def test_swap_and_rollback_reach_all_replicas(replicas):
    for _ in range(2):
        replicas[0].client.upload_model("swapped", replicas[0].client.download_model(state.MODEL_NAME))
    wait_until(lambda: all("swapped" in replica.http.get("/metrics").text for replica in replicas))
    for version in (1, 2):
        swaps.measure_propagation_seconds(replicas, "swapped", version)
        for replica in replicas:
            response = replica.client.diagnose_capture(state.generate_capture(0, model="swapped"))
            assert response.diagnoses["swapped"].version == version


def test_concurrent_updates_all_apply_before_dependent_fork(replicas):
    labels = ("healthy", "chipped", "loose")
    with suspend_trainers(replicas):
        job_ids = [
            state.submit_update(replica, state.build_update_body("shared", label))
            for replica, label in zip(replicas, labels, strict=True)
        ]
        job_ids.append(
            state.submit_update(replicas[1], state.build_update_body("fork", "rubbing", **{"from": "shared"}))
        )
    jobs = [state.wait_for_job_state(replicas[2], job_id, "done", "failed") for job_id in job_ids]
    assert [job["version"] for job in jobs] == [1, 2, 3, 1]
    assert state.get_recording_counts(replicas[0], "shared") == dict.fromkeys(labels, 1)
    assert state.get_recording_counts(replicas[0], "fork") == dict.fromkeys([*labels, "rubbing"], 1)


def test_canceled_job_changes_nothing(replicas, redis_server):
    before = (
        redis_server.client.hgetall(keys.MODELS),
        set(redis_server.client.hkeys(keys.get_tensors_key(state.MODEL_NAME))),
    )
    with suspend_trainers(replicas):
        job_ids = [
            state.submit_update(replicas[0], state.build_update_body(state.MODEL_NAME, label))
            for label in ("loose", "rubbing")
        ]
        state.wait_for_job_state(replicas[0], job_ids[0], "running")
        for job_id in reversed(job_ids):
            assert replicas[1].http.delete(f"/jobs/{job_id}").json()["detail"] == "The job was canceled."
    assert (
        redis_server.client.hgetall(keys.MODELS),
        set(redis_server.client.hkeys(keys.get_tensors_key(state.MODEL_NAME))),
    ) == before
    assert not redis_server.client.exists(*map(keys.get_job_input_key, job_ids))
    assert run_update(replicas[2], state.MODEL_NAME, "healthy")["version"] == 2
    assert state.get_recording_counts(replicas[0], state.MODEL_NAME) == {"healthy": 2, "chipped": 1}


def test_lease_of_suspended_trainer_is_renewed(replicas, redis_server):
    with suspend_trainers(replicas):
        job_id = state.submit_update(replicas[0], state.build_update_body(state.MODEL_NAME, "healthy"))
        state.wait_for_job_state(replicas[0], job_id, "running")
        wait_for_renewal(
            lambda: (
                redis_server.client.pexpiretime(keys.get_job_lease_key(job_id)),
                redis_server.client.hget(keys.JOBS, job_id),
            )
        )
    assert state.wait_for_job_state(replicas[0], job_id, "done", "failed")["state"] == "done"


def test_alarms_are_unchanged_when_sensor_spans_replicas(replicas, redis_server):
    initial_counts = list(map(get_processed_count, replicas))
    initial_result_count = len(state.wait_for_results(redis_server.client))
    Producer(redis_server.client).send_captures(
        [state.generate_capture(index, "spread") for index in range(400)]
    )
    responses = [
        response for _, response in state.wait_for_results(redis_server.client)[initial_result_count:]
    ]
    assert {"normal", "alarm"} <= set(state.check_alarms(replicas[0], "spread", responses))
    final_counts = map(get_processed_count, replicas)
    assert sum(final > initial for final, initial in zip(final_counts, initial_counts, strict=True)) > 1


def test_dead_replica_captures_are_claimed_before_later_captures(replicas, redis_server):
    initial_result_count = len(state.wait_for_results(redis_server.client))
    producer = Producer(redis_server.client)
    producer.send_captures([state.generate_capture(index, "orphaned") for index in range(30)])
    # Add and read the faulty captures in one transaction, so that all of them go to the dead consumer.
    pipeline = redis_server.client.pipeline()
    wait_until(lambda: not producer.get_backlog_length())
    for index in range(30, 37):
        pipeline.xadd(
            stream_keys.CAPTURE_STREAM,
            {stream_keys.CAPTURE_FIELD: encode_capture(state.generate_capture(index, "orphaned"))},
        )
    pipeline.xreadgroup(stream_keys.CONSUMER_GROUP, "dead", {stream_keys.CAPTURE_STREAM: ">"}).execute()
    producer.send_captures([state.generate_capture(index, "orphaned") for index in range(37, 60)])
    responses = [
        response for _, response in state.wait_for_results(redis_server.client)[initial_result_count:]
    ]
    assert state.check_alarms(replicas[0], "orphaned", responses)[-1] == "alarm"


def test_slow_batch_is_not_claimed_from_live_replica(replicas, redis_server):
    pipeline = redis_server.client.pipeline()
    pipeline.xadd(
        stream_keys.CAPTURE_STREAM,
        {stream_keys.CAPTURE_FIELD: encode_capture(state.generate_capture(0, "blocked"))},
    )
    earlier_id = pipeline.xreadgroup(
        stream_keys.CONSUMER_GROUP, "slow", {stream_keys.CAPTURE_STREAM: ">"}
    ).execute()[0]
    (later_id,) = Producer(redis_server.client).send_captures([state.generate_capture(1, "blocked")])

    def renew_earlier_and_read_claim():
        redis_server.client.xclaim(
            stream_keys.CAPTURE_STREAM, stream_keys.CONSUMER_GROUP, "slow", 0, [earlier_id], justid=True
        )
        pending_entries = redis_server.client.xpending_range(
            stream_keys.CAPTURE_STREAM, stream_keys.CONSUMER_GROUP, later_id, later_id, 1
        )
        return pending_entries and (
            -pending_entries[0]["time_since_delivered"],
            pending_entries[0]["times_delivered"],
        )

    wait_until(renew_earlier_and_read_claim)
    wait_for_renewal(renew_earlier_and_read_claim)
    assert dict(state.wait_for_results(redis_server.client))[later_id]["alarm"] == "normal"


def test_sigkill_causes_no_loss_or_duplication(replicas, redis_server):
    report = crashes.run_scenario(replicas, redis_server, ["redis", "service"], seed=2)
    assert report.update_count > report.failed_count
    assert report.capture_count
