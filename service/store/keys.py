"""The Redis keys of the stores. A user-supplied name is always the suffix, so keys cannot collide."""

FORMAT = "rotorwatch:format"
EPOCH = "rotorwatch:epoch"

MODELS = "rotorwatch:models"
MODELS_REVISION = "rotorwatch:models-revision"
SENSORS = "rotorwatch:sensors"
SENSORS_REVISION = "rotorwatch:sensors-revision"
STATES = "rotorwatch:states"

JOBS = "rotorwatch:jobs"
JOB_QUEUE = "rotorwatch:job-queue"
FINISHED_JOBS = "rotorwatch:finished-jobs"
JOB_OUTCOMES = "rotorwatch:job-outcomes"
JOB_NOTIFICATIONS = "rotorwatch:job-bell"

BUFFER = "rotorwatch:buffer"
BUFFER_ARRIVALS = "rotorwatch:buffer-arrivals"
BUFFER_SIZES = "rotorwatch:buffer-sizes"
BUFFER_RING_PREFIX = "rotorwatch:buffer-ring:"


def get_manifests_key(model_name: str) -> str:
    return f"rotorwatch:manifests:{model_name}"


def get_tensors_key(model_name: str) -> str:
    return f"rotorwatch:tensors:{model_name}"


def get_history_key(sensor_id: str) -> str:
    return f"rotorwatch:history:{sensor_id}"


def get_events_key(sensor_id: str) -> str:
    return f"rotorwatch:events:{sensor_id}"


def get_job_input_key(job_id: str) -> str:
    return f"rotorwatch:job-input:{job_id}"


def get_job_upload_key(token: str) -> str:
    return f"rotorwatch:job-upload:{token}"


def get_job_lease_key(job_id: str) -> str:
    return f"rotorwatch:job-lease:{job_id}"
