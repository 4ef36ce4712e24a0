"""The steps that the generator runs. They are saved with the fixtures, so edits affect only new fixtures."""

from tests.compatibility.formats import compute_digest

SAMPLE_RATE = 4096
START_TIME = 1_600_000_000.0
FUTURE_INDEX = 100_000_000  # a capture index in the year 2210
INTERVAL_SECONDS = 60.0
MACHINE = {"rpm": 1800, "bearing": "6205", "unit": "g"}
CLASS_SIGNALS = {
    "healthy": {},
    "outer_race": {"fault": "outer_race", "impact_amplitude": 3.0},
    "unbalance": {"tone_hz": 300},
    "misalignment": {"tone_hz": 900, "gain": 2.0},
    "looseness": {"tone_hz": 1700, "gain": 4.0},
}
MODEL_SETTINGS = {  # each model is named after its method
    "asbr": {"variant": "A3", "epochs": 40, "window": 512},
    "asbr-ridge": {"kernel": "level", "window": 512},
    "kacformer": {"epochs": 15, "learning_rate": 0.002, "window": 256},
}
SENSOR_CONFIGS = {
    "alarm": MACHINE | {"models": ["fault"], "machine_group": 2, "support": "flexible"},
    "acknowledged": MACHINE,
    "learning": MACHINE | {"bearing": {"bpfi": 5.415, "bpfo": 3.585}},
    "pinned": MACHINE | {"models": ["asbr-ridge@1", "asbr"]},
    **dict.fromkeys(["clock-jump", "clock-ahead", "late", "mismatch", "refused", "reset", "stream"], MACHINE),
    "unused": {},
}
SENSOR_IDS = [*SENSOR_CONFIGS, "unregistered"]
INNER_RACE = {"fault": "inner_race"}
OUTER_RACE = CLASS_SIGNALS["outer_race"]
DEAD_CHANNEL = {"channel_count": 2, "flat_channels": [1]}


def build_step(action, **arguments):
    return {"action": action, "arguments": arguments}


def build_request(method, path, **arguments):
    return build_step("send_request", method=method, path=path, **arguments)


def build_capture(seed=0, sample_rate=SAMPLE_RATE, sample_count=4096, **signal):
    samples = {"seed": seed, "sample_rate": sample_rate, "sample_count": sample_count, **signal}
    return {"sample_rate": sample_rate, "samples": samples}


def get_timestamp(index):
    return START_TIME + index * INTERVAL_SECONDS


def build_sensor_requests(sensor, indices, fields=None, **signal):
    """One /diagnose request per capture index. Few distinct seeds keep the capture buffer compressible."""
    bodies = (
        {"sensor": sensor, "timestamp": get_timestamp(index), **build_capture(index % 3, **signal)}
        for index in indices
    )
    return [build_request("POST", "/diagnose", body=body | (fields or {})) for body in bodies]


def build_stream_capture(index, **fields):
    header = {"sample_rate": SAMPLE_RATE, "sensor": "stream", "timestamp": get_timestamp(index), **fields}
    return build_step("send_stream_capture", header=header, samples=build_capture(index % 3)["samples"])


def build_recording(label, signal_name=None, seed=10, sample_count=10_240):
    signal = CLASS_SIGNALS[signal_name or label]
    return {
        "label": label,
        **MACHINE,
        "baseline": [0.125],
        **build_capture(seed, sample_count=sample_count, **signal),
    }


def get_job_id(idempotency_key):
    return compute_digest(idempotency_key.encode())[:24]


def build_update(key, model, recordings, wait=True, **fields):
    body = {"model": model, "recordings": recordings, **fields}
    return build_request("POST", "/update?wait=true" if wait else "/update", body=body, idempotency_key=key)


def build_queued_updates(prefix):
    """Two jobs that stay queued, and that together set every update parameter."""
    recordings = [
        build_recording(label, sample_count=4096) for label in ("healthy", "outer_race", "unbalance")
    ]
    settings = {
        "method": "asbr",
        "budget": 9,
        "sample_rate": 2048,
        "window": 256,
        "relative": True,
        "seed": 7,
    }
    fork = {"from": "asbr-ridge@1"}
    return [
        *(build_step("hold_job", job_id=get_job_id(f"{prefix}-{name}")) for name in ("new", "fork")),
        build_update(f"{prefix}-new", f"{prefix}-new", recordings[:2], wait=False, epochs=40, **settings),
        build_update(f"{prefix}-fork", f"{prefix}-fork", recordings[2:], wait=False, **fork),
    ]


def build_training_steps(method):
    recordings = [build_recording(label) for label in ("healthy", "outer_race", "unbalance")]
    return [
        build_update(method, method, recordings, method=method, budget=12, seed=3, **MODEL_SETTINGS[method])
    ]


def build_setup_steps():
    """Fill Redis, given one model per method."""
    short_recordings = [build_recording("misalignment", seed=seed, sample_count=1024) for seed in (1, 2)]
    duplicates = [
        build_recording("duplicate", "healthy"),
        *(recording | {"label": "short_duplicate"} for recording in short_recordings),
    ]
    time_range = {"label": "outer_race", "sensor": "pinned", "start": get_timestamp(2)}
    now = {"timestamp": None}
    return [
        # Versions of every origin. The last of asbr-ridge is not promoted.
        build_update("short", "asbr-ridge", short_recordings),
        build_update("duplicates", "asbr-ridge", duplicates),
        build_update("fork", "fork", [], **{"from": "asbr"}),
        build_request("DELETE", "/models/fork/classes/unbalance?wait=true"),
        *(build_request("PUT", f"/sensors/{id_}", body=config) for id_, config in SENSOR_CONFIGS.items()),
        *build_sensor_requests("alarm", range(20)),
        *build_sensor_requests("alarm", range(20, 27), **OUTER_RACE, gain=2.0),
        *build_sensor_requests("acknowledged", range(6), **INNER_RACE),
        build_request("POST", "/sensors/acknowledged/acknowledge"),
        *build_sensor_requests("learning", range(18), **DEAD_CHANNEL),
        *build_sensor_requests("pinned", range(2)),
        *build_sensor_requests("pinned", range(2, 4), **OUTER_RACE),
        *build_sensor_requests("pinned", [4], clip_level=0.1),
        *build_sensor_requests("pinned", [5], **CLASS_SIGNALS["looseness"]),
        *build_sensor_requests("clock-jump", [0, 1, 2, 100_000, 100_001]),
        *build_sensor_requests("clock-ahead", [0, 1, *range(FUTURE_INDEX, FUTURE_INDEX + 10)]),
        *build_sensor_requests("clock-ahead", range(2), now),
        *build_sensor_requests("late", [20, 21, *range(7)]),
        *build_sensor_requests("mismatch", range(20)),
        *build_sensor_requests("mismatch", range(20, 22), channel_count=2),
        *build_sensor_requests("refused", range(3), flat_channels=[0]),
        *build_sensor_requests("refused", [3], sample_count=64),
        *build_sensor_requests("reset", range(5), **INNER_RACE),
        build_request("POST", "/sensors/reset/reset"),
        *build_sensor_requests("unregistered", range(2), MACHINE, **INNER_RACE),
        build_stream_capture(0, bearing="unknown"),
        build_stream_capture(1),
        build_step("wait_for_stream"),
        build_step("hold_job", job_id=get_job_id("cancelled")),
        build_update("cancelled", "asbr", [time_range], wait=False),
        build_request("DELETE", f"/jobs/{get_job_id('cancelled')}"),
        *build_queued_updates("queued"),
        build_request("DELETE", "/models/queued-fork/classes/outer_race"),  # queued behind the fork
    ]


def build_pending_stream_steps():
    """Captures added after the service has stopped. The first sets every header field."""
    fields = {"channels": 1, "baseline": [0.125], "model": "asbr-ridge", "evidence": True, **MACHINE}
    return [build_stream_capture(2, **fields), build_stream_capture(3, rpm=-1), build_stream_capture(4)]


def build_model_requests(model, labels):
    captures = (
        {"model": model, "unit": "g", **build_capture(50, **CLASS_SIGNALS[label])} for label in labels
    )
    return [build_request("POST", "/diagnose", body=capture) for capture in captures]


def build_probability_requests(model):
    """One capture per class, and weak signals between the classes, whose probabilities are not saturated."""
    captures = [
        build_capture(60, **INNER_RACE, impact_amplitude=value) for value in (0.5, 0.8, 1.1, 1.4, 1.7)
    ]
    return [
        *build_model_requests(model, CLASS_SIGNALS),
        *(build_request("POST", "/diagnose", body={"model": model, **capture}) for capture in captures),
    ]


def build_builtin_requests():
    cases = [  # sample_rate, rpm, channel_count, duration_seconds, fault, impact_amplitude
        (12_000, 1797, 1, 1.0, None, 0),
        (25_600, 2400, 2, 1.28, None, 0),
        (4096, 900, 3, 2.0, None, 0),
        (12_000, 1750, 1, 1.0, "inner_race", 1.5),
        (48_000, 3000, 1, 0.6, "inner_race", 2.0),
        (8192, 1200, 2, 3.0, "inner_race", 0.6),
        (12_000, 1772, 1, 1.0, "inner_race", 0.35),
        (12_000, 1730, 1, 2.5, "outer_race", 1.5),
        (25_600, 2100, 3, 1.0, "outer_race", 1.0),
        (5120, 600, 1, 2.5, "outer_race", 0.8),
        (12_000, 1797, 1, 1.0, "outer_race", 0.25),
        (12_000, 1797, 1, 1.0, "ball", 1.5),
        (20_000, 1500, 2, 1.5, "ball", 1.0),
        (16_384, 3600, 1, 0.3, "ball", 1.2),
    ]
    steps = []
    for seed, (sample_rate, rpm, channel_count, duration_seconds, fault, amplitude) in enumerate(cases, 100):
        signal = {"rpm": rpm, "channel_count": channel_count, "fault": fault, "impact_amplitude": amplitude}
        capture = build_capture(seed, sample_rate, round(sample_rate * duration_seconds), **signal)
        fields = MACHINE | {"rpm": round(rpm * (0.99, 1, 1.01)[seed % 3]), "evidence": seed == 103}
        steps.append(build_request("POST", "/diagnose", body=fields | capture))
    return steps


def build_phases(job_ids):
    """The steps to run on the restored snapshot, by phase, in execution order."""
    models = [*MODEL_SETTINGS, "fork", "fault"]
    uploads = {f"uploaded-{method}": method for method in MODEL_SETTINGS}
    trained_labels = ["healthy", "outer_race", "unbalance"]
    queued_models = ["queued-new", "queued-fork"]
    new_class = [build_recording("looseness")]

    def build_gets(*paths):
        return [build_request("GET", path) for path in paths]

    def build_reads(*patterns, **arguments):
        return [
            build_step("read_redis", pattern=f"rotorwatch:{pattern}", **arguments) for pattern in patterns
        ]

    return {
        "stream": [
            build_step("wait_for_stream"),
            *build_reads("results", "dead-letters", "captures-handled"),
            *build_gets("/status"),
        ],
        "stored": [
            *build_gets("/healthz", "/readyz", "/sensors", "/models", "/jobs"),
            *build_gets(*(f"/sensors/{id_}" for id_ in SENSOR_IDS)),
            *build_gets(*(f"/sensors/{id_}/charts" for id_ in ("alarm", "learning", "pinned"))),
            *build_gets(f"/sensors/alarm/charts?timestamp={get_timestamp(3)}"),
            *build_gets(*(f"/models/{model}" for model in models)),
            *build_gets(*(f"/models/{model}/exemplars" for model in MODEL_SETTINGS)),
            *build_gets(*(f"/models/asbr-ridge/file?version={version}" for version in (1, 3))),
            *build_gets(*(f"/jobs/{job_id}" for job_id in job_ids)),
        ],
        "reencoded": [
            *(build_request("PUT", f"/sensors/{id_}", body=config) for id_, config in SENSOR_CONFIGS.items()),
            # A rejected capture rewrites a sensor's state, and changes only its `refusal`.
            *(step for id_ in SENSOR_IDS for step in build_sensor_requests(id_, [0], sample_count=64)),
            *(
                build_request("POST", f"/models/{model}/activate", body={"version": version})
                for model, version in zip(models, (1, 2, 1, 2, 1), strict=True)
            ),
            *build_reads("sensors", "states", "models"),
        ],
        "builtin_model": build_builtin_requests(),
        "stored_models": [step for model in models[:-1] for step in build_probability_requests(model)],
        "model_files": [
            step
            for model, method in uploads.items()
            for step in (
                build_request("PUT", f"/models/{model}", model_file=method),
                *build_probability_requests(model),
                *build_gets(f"/models/{model}/file"),
                *build_reads(f"manifests:{model}"),
            )
        ],
        "alarms": [
            # Each sensor crosses a threshold that depends on its stored counters.
            *build_sensor_requests("alarm", range(27, 70)),
            *build_sensor_requests("acknowledged", range(6, 8), **INNER_RACE),
            *build_sensor_requests("learning", range(18, 20), **DEAD_CHANNEL),
            *build_sensor_requests("pinned", [6], **OUTER_RACE),
            *build_sensor_requests("clock-jump", [3]),
            *build_sensor_requests("clock-ahead", [0], {"timestamp": None}),
            *build_sensor_requests("late", [7]),
            *build_sensor_requests("mismatch", [22], channel_count=2),
            *build_sensor_requests("refused", [4], flat_channels=[0]),
            *build_sensor_requests("reset", [3, 5]),
            *build_sensor_requests("unregistered", range(2, 5), MACHINE, **INNER_RACE),
            build_request("POST", "/sensors/unregistered/acknowledge"),
            build_request("POST", "/sensors/pinned/reset"),
            build_request("PUT", "/sensors/added", body=SENSOR_CONFIGS["alarm"]),
            build_request("DELETE", "/sensors/unused"),
            *build_reads("sensors", "states", "events:*", "history:clock-jump", "history:pinned"),
            *build_reads("buffer-ring:*:clock-jump", "buffer-ring:*:pinned"),
            *build_reads("buffer", fields=[f"recent:clock-jump|{get_timestamp(3)}"]),
        ],
        "jobs": [
            *build_queued_updates("queued")[2:],  # a retry must match the stored fingerprint
            *build_queued_updates("resubmitted"),
            *build_reads("job-input:*", "job-queue"),
            *(
                build_request("DELETE", f"/jobs/{get_job_id(f'resubmitted-{name}')}")
                for name in ("new", "fork")
            ),
            build_step("release_jobs"),
            build_step("wait_for_jobs"),
            *build_gets("/jobs", *(f"/models/{model}" for model in queued_models)),
            *build_reads("jobs", "finished-jobs", "job-outcomes"),
            *build_reads("models", fields=queued_models),
        ],
        "updates": [
            step
            for model in (*MODEL_SETTINGS, *uploads)
            for step in (
                build_update(f"update-{model}", model, new_class),
                *build_model_requests(model, [*trained_labels, "looseness"]),
                *build_gets(f"/models/{model}/file"),
            )
        ],
        "builtin_update": [
            build_update("update-fault", "fault", [build_recording("outer_race", sample_count=12_288)]),
            *build_gets("/models/fault"),
        ],
        "metrics": [build_step("read_metrics")],
        "keys": [build_step("list_written_keys"), build_step("flush_redis"), build_step("list_written_keys")],
    }
