"""Test `CaptureSender` with a real Redis and a fake consumer in place of the service."""

from functools import partial

import numpy as np
import pytest

from rotorwatch.replay.replayer.clock import UNTHROTTLED, ReplayClock
from rotorwatch.replay.replayer.sender import CaptureSender, StreamStalledError
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata, decode_capture
from rotorwatch.streams.redis import keys
from tests.support.service import RedisServer

CAPTURE = Capture(CaptureMetadata(sample_rate=1000), np.ones((1, 8), np.float32))


@pytest.fixture
def client(tmp_path):
    with RedisServer(tmp_path, "--appendonly", "no") as server:
        yield server.client


def publish_fake_results(client, count):
    pipeline = client.pipeline()
    for entry_id, fields in client.xrange(keys.CAPTURE_STREAM, count=count):
        timestamp = decode_capture(fields[keys.CAPTURE_FIELD.encode()]).metadata.timestamp
        pipeline.xadd(
            keys.RESULT_STREAM, {keys.ID_FIELD: entry_id, keys.RESULT_FIELD: f'{{"detail": "{timestamp}"}}'}
        )
        pipeline.xdel(keys.CAPTURE_STREAM, entry_id)
    pipeline.execute()


def test_sender_unthrottled_applies_backpressure_and_correlates_results(client):
    backlog_lengths, timestamps = [], {}

    def consume_batch():
        backlog_lengths.append(client.xlen(keys.CAPTURE_STREAM))
        publish_fake_results(client, 16)

    def record_timestamp(offset_seconds, response):
        timestamps[offset_seconds] = float(response.detail)

    sender = CaptureSender(client, ReplayClock(UNTHROTTLED, duration_seconds=2000), consume_batch)
    for offset_seconds in range(2000):
        sender.send_capture(offset_seconds, CAPTURE, partial(record_timestamp, offset_seconds))
    sender.wait_for_responses()
    assert 400 < max(backlog_lengths) < 600
    np.testing.assert_allclose(
        [timestamps[offset_seconds] - timestamps[0] for offset_seconds in range(2000)], range(2000), atol=1e-3
    )


def test_sender_does_not_send_before_scheduled_time(client):
    start_time = client.time()
    sender = CaptureSender(client, ReplayClock(20))
    for offset_seconds in range(4):
        sender.send_capture(offset_seconds, CAPTURE)
    sender.send_capture(4, CAPTURE)  # waiting for this capture flushes any pending batch
    send_times_ms = [int(entry_id.split(b"-")[0]) for entry_id, _ in client.xrange(keys.CAPTURE_STREAM)]
    assert len(send_times_ms) >= 4
    assert all(
        send_time_ms + 1 >= start_time[0] * 1000 + start_time[1] // 1000 + 50 * offset_seconds
        for offset_seconds, send_time_ms in enumerate(send_times_ms)
    )


def test_sender_trimmed_capture_is_reported_lost(client):
    results = []
    sender = CaptureSender(
        client, ReplayClock(UNTHROTTLED), lambda: client.xtrim(keys.CAPTURE_STREAM, 0, approximate=False)
    )
    sender.send_capture(0, CAPTURE, results.append)
    sender.wait_for_responses()
    assert results == [None]


def test_sender_unresponsive_service_raises_after_timeout(client):
    sender = CaptureSender(client, ReplayClock(UNTHROTTLED), timeout_seconds=0.05)
    sender.send_capture(0, CAPTURE)
    with pytest.raises(StreamStalledError):
        sender.wait_for_responses()
