"""Execute steps against a running service. The generator and the tests share it.

A step is a JSON object: `action` names a method of `StepRunner`, and `arguments` are its keyword arguments.
"""

import json
import re
import time
from contextlib import contextmanager
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from tests.compatibility.formats import decode_job_input, decode_model_file, decode_value, encode_capture
from tests.compatibility.processes import run_redis, wait_until
from tests.compatibility.signals import generate_samples
from tests.compatibility.snapshot import read_key, restore_redis

CAPTURE_STREAM = "rotorwatch:captures"
JOB_QUEUE = "rotorwatch:job-queue"
CURRENT_TIME = "<now>"
MAX_SERIES_LENGTH = 8
UNSTABLE_METRIC_LABELS = ("device", "status")


@contextmanager
def run_restored_service(installation, snapshot, blobs, model_files):
    """Yield a `StepRunner` for a service started on `snapshot`. Queued jobs wait for `release_jobs`."""
    with run_redis(installation.working_directory) as client:
        restore_redis(client, snapshot, blobs)
        runner = StepRunner(client, model_files)
        for job_id in snapshot[JOB_QUEUE]["members"]:
            runner.hold_job(job_id)
        with installation.run_service(client) as runner.http:
            yield runner


class StepRunner:
    def __init__(self, redis_client, model_files):
        self.redis, self.model_files, self.http = redis_client, model_files, None
        self._start_time = time.time()
        self._held_jobs = []
        self.redis.config_set("notify-keyspace-events", "EA")
        self._key_events = self.redis.pubsub()
        self._key_events.psubscribe("__keyevent@0__:*")

    def run_step(self, step):
        return self._mask_current_time(getattr(self, step["action"])(**step["arguments"]))

    def send_request(self, method, path, body=None, idempotency_key=None, model_file=None):
        """In `body`, each `samples` holds the arguments of `generate_samples`."""
        response = self.http.request(
            method,
            path,
            json=_expand_samples(body),
            content=model_file and self.model_files[model_file],
            headers={"Idempotency-Key": idempotency_key} if idempotency_key else {},
        )
        if response.headers.get("content-type") == "application/octet-stream":
            content = decode_model_file(response.content)
        else:
            content = _truncate_series(decode_value(response.content))
        if path == "/sensors" and response.is_success:  # the order depends on `silent`, so on the time
            content["sensors"].sort(key=lambda sensor: sensor["id"])
        return {"status": response.status_code, "body": content}

    def send_stream_capture(self, header, samples):
        self.redis.xadd(CAPTURE_STREAM, {"capture": encode_capture(header, generate_samples(**samples))})

    def wait_for_stream(self):
        wait_until(lambda: not self.redis.xlen(CAPTURE_STREAM), f"{CAPTURE_STREAM} to be consumed")

    def hold_job(self, job_id):
        """Take the job's lease, as another replica would, so that the job stays queued."""
        self.redis.set(f"rotorwatch:job-lease:{job_id}", 0)
        self._held_jobs.append(job_id)

    def release_jobs(self):
        """Release each lease once the previous job is claimed, so that jobs run in queue order."""
        while self._held_jobs:
            job_id = self._held_jobs.pop(0)
            self.redis.delete(f"rotorwatch:job-lease:{job_id}")
            wait_until(partial(self._is_job_claimed, job_id), f"job {job_id} to be claimed")

    def wait_for_jobs(self):
        wait_until(lambda: not self.redis.llen(JOB_QUEUE), f"{JOB_QUEUE} to be empty")

    def flush_redis(self):
        """Empty Redis, and wait until the service has recreated its initial keys."""
        self.redis.flushall()
        wait_until(lambda: self.http.get("/models/fault").is_success, "the built-in model to be stored")
        wait_until(lambda: self.redis.exists(CAPTURE_STREAM), f"{CAPTURE_STREAM} to be created")

    def read_redis(self, pattern, fields=None):
        """Return the decoded members of the keys that match `pattern`. `fields` selects fields of a hash."""
        values = {}
        for key in sorted(key.decode() for key in self.redis.keys(pattern)):
            if key.startswith("rotorwatch:job-input:"):
                values[key] = decode_job_input(self.redis.lrange(key, 0, -1))
                continue
            contents = read_key(self.redis, key, decode_value)
            members = contents["members"]
            if contents["type"] == "stream":
                members = [entry_fields for _, entry_fields in members]
            values[key] = members if fields is None else {field: members.get(field) for field in fields}
        return values

    def list_written_keys(self):
        """Return the keys written since the last call, transient ones included."""
        keys = set()
        while message := self._key_events.get_message(timeout=0.2):
            if message["type"] == "pmessage":
                keys.add(re.sub(r":[0-9a-f]{24}$", ":<id>", message["data"].decode()))
        return dict.fromkeys(sorted(keys), True)

    def read_metrics(self):
        """Return each metric's type, its sets of label names, and the values of its labels."""
        metrics = {}
        for family in text_string_to_metric_families(self.http.get("/metrics").text):
            if not family.name.startswith("rotorwatch_"):
                continue
            series, label_values = {}, {}
            for sample in family.samples:
                series[f"{sample.name}{{{','.join(sorted(sample.labels))}}}"] = True
                for label, value in sample.labels.items():
                    if label not in UNSTABLE_METRIC_LABELS:
                        label_values[f"{label}={value}"] = True
            metrics[family.name] = {"type": family.type, "series": series, "label_values": label_values}
        return metrics

    def _is_job_claimed(self, job_id):
        return json.loads(self.redis.hget("rotorwatch:jobs", job_id))["state"] != "queued"

    def _mask_current_time(self, value):
        if isinstance(value, dict):
            return {key: self._mask_current_time(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._mask_current_time(item) for item in value]
        return (
            CURRENT_TIME if isinstance(value, float) and self._start_time <= value <= time.time() else value
        )


def _expand_samples(value):
    if isinstance(value, list):
        return [_expand_samples(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: generate_samples(**item).tolist() if key == "samples" else _expand_samples(item)
        for key, item in value.items()
    }


def _truncate_series(value):
    """Keep only the start of waveforms and spectra, to keep the fixtures small."""
    if isinstance(value, dict):
        return {key: _truncate_series(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    is_series = all(isinstance(item, float) for item in value)
    return value[:MAX_SERIES_LENGTH] if is_series else [_truncate_series(item) for item in value]
