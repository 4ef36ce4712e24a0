"""The HTTP client for a running service."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from rotorwatch.models.errors import InputError
from rotorwatch.streams.contract.capture import MEDIA_TYPE, Capture, encode_capture
from rotorwatch.streams.contract.diagnoses import DiagnosisResponse
from rotorwatch.streams.contract.errors import ErrorResponse
from rotorwatch.streams.contract.jobs import Job, JobAccepted, JobList
from rotorwatch.streams.contract.models import ModelList, ModelView
from rotorwatch.streams.contract.sensors import SensorDetail, SensorSummary
from rotorwatch.streams.contract.status import StatusResponse

Body = TypeVar("Body")
ProgressCallback = Callable[[float], None]

_POLL_INTERVAL_SECONDS = 0.1


class ApiError(InputError):
    """An error response from the service. `status_code` is None if no response was received."""

    def __init__(self, detail: str, status_code: int | None) -> None:
        super().__init__(detail)
        self.status_code = status_code


# The sensor structs inherit `forbid_unknown_fields` from `SensorConfig`, but a newer service may add fields.
class _OpenSensorSummary(SensorSummary, frozen=True, forbid_unknown_fields=False):
    pass


class _OpenSensorDetail(SensorDetail, frozen=True, forbid_unknown_fields=False):
    pass


class _OpenSensorList(msgspec.Struct):
    sensors: list[_OpenSensorSummary]


class Client:
    """Methods that return a finished job wait at most `job_timeout_seconds` for it."""

    def __init__(self, url: str, token: str | None = None, job_timeout_seconds: float = math.inf) -> None:
        self._job_timeout_seconds = job_timeout_seconds
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            self._http = httpx.Client(base_url=url, headers=headers, timeout=httpx.Timeout(300, connect=5))
        except httpx.InvalidURL as error:
            raise InputError(f"Invalid service URL: {error}") from error

    def close(self) -> None:
        self._http.close()

    def get_status(self) -> StatusResponse:
        return self._request_json(StatusResponse, "GET", "/status")

    def wait_until_ready(self, timeout_seconds: float) -> None:
        deadline = time.monotonic() + timeout_seconds
        while True:
            try:
                self._send_request("GET", "/readyz")
            except ApiError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_INTERVAL_SECONDS)
            else:
                return

    def diagnose_capture(self, capture: Capture) -> DiagnosisResponse:
        message, headers = encode_capture(capture), {"Content-Type": MEDIA_TYPE}
        return self._request_json(DiagnosisResponse, "POST", "/diagnose", content=message, headers=headers)

    def update_model(
        self,
        model: str,
        recordings: Sequence[tuple[str, Capture]],
        overrides: Mapping[str, object] | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Job:
        """Train `model` on (label, capture) pairs."""
        return self.wait_for_job(self.submit_update(model, recordings, overrides), on_progress)

    def submit_update(
        self,
        model: str,
        recordings: Sequence[tuple[str, Capture]],
        overrides: Mapping[str, object] | None = None,
    ) -> str:
        """Queue an update and return its job id. `overrides` are the other fields of /update."""
        form = {name: value for name, value in (overrides or {}).items() if value is not None}
        if "sample_rate" in form:
            form["model_sample_rate"] = form.pop("sample_rate")
        form |= {"model": model, "label": [label for label, _ in recordings]}
        files = [("file", ("capture", encode_capture(capture), MEDIA_TYPE)) for _, capture in recordings]
        return self._submit_job("POST", "/update", data=form, files=files)

    def update_from_buffer(
        self,
        model: str,
        label: str,
        sensor: str,
        start: float,
        end: float,
        on_progress: ProgressCallback | None = None,
    ) -> Job:
        """Train `model` on the buffered captures of `sensor` from `start` to `end`."""
        time_range = {"label": label, "sensor": sensor, "start": start, "end": end}
        job_id = self._submit_job("POST", "/update", json={"model": model, "recordings": [time_range]})
        return self.wait_for_job(job_id, on_progress)

    def fork_model(self, model: str, source_model: str, on_progress: ProgressCallback | None = None) -> Job:
        """Create `model` as a copy of `source_model`."""
        job_id = self._submit_job("POST", "/update", json={"model": model, "from": source_model})
        return self.wait_for_job(job_id, on_progress)

    def remove_class(self, model: str, label: str) -> Job:
        job_id = self._submit_job("DELETE", _build_url_path("models", model, "classes", label))
        return self.wait_for_job(job_id)

    def get_job(self, job_id: str) -> Job:
        return self._request_json(Job, "GET", _build_url_path("jobs", job_id))

    def list_jobs(self) -> list[Job]:
        return self._request_json(JobList, "GET", "/jobs").jobs

    def wait_for_job(self, job_id: str, on_progress: ProgressCallback | None = None) -> Job:
        deadline = time.monotonic() + self._job_timeout_seconds
        while not (job := self.get_job(job_id)).is_finished:
            if time.monotonic() > deadline:
                raise InputError(
                    f"The update did not finish within {self._job_timeout_seconds:g} s. "
                    "Check /healthz and /jobs."
                )
            if on_progress:
                on_progress(job.progress)
            time.sleep(_POLL_INTERVAL_SECONDS)
        return job

    def list_models(self) -> list[ModelView]:
        return self._request_json(ModelList, "GET", "/models").models

    def get_model(self, model: str) -> ModelView:
        return self._request_json(ModelView, "GET", _build_url_path("models", model))

    def upload_model(self, model: str, content: bytes) -> ModelView:
        return self._request_json(ModelView, "PUT", _build_url_path("models", model), content=content)

    def download_model(self, model: str, version: int | None = None) -> bytes:
        query = {} if version is None else {"version": version}
        return self._send_request("GET", _build_url_path("models", model, "file"), params=query).content

    def activate_version(self, model: str, version: int) -> ModelView:
        path = _build_url_path("models", model, "activate")
        return self._request_json(ModelView, "POST", path, json={"version": version})

    def delete_model(self, model: str) -> None:
        self._send_request("DELETE", _build_url_path("models", model))

    def list_sensors(self) -> Sequence[SensorSummary]:
        return self._request_json(_OpenSensorList, "GET", "/sensors").sensors

    def get_sensor(self, sensor: str, history_count: int | None = None) -> SensorDetail:
        query = {} if history_count is None else {"history": history_count}
        return self._request_json(_OpenSensorDetail, "GET", _build_url_path("sensors", sensor), params=query)

    def register_sensor(self, sensor: str, fields: Mapping[str, object]) -> SensorDetail:
        return self._request_json(_OpenSensorDetail, "PUT", _build_url_path("sensors", sensor), json=fields)

    def delete_sensor(self, sensor: str) -> None:
        """Delete `sensor` if it exists."""
        try:
            self._send_request("DELETE", _build_url_path("sensors", sensor))
        except ApiError as error:
            if error.status_code != 404:
                raise

    def reset_sensor(self, sensor: str) -> SensorDetail:
        return self._request_json(_OpenSensorDetail, "POST", _build_url_path("sensors", sensor, "reset"))

    def _submit_job(self, method: str, path: str, **request_options: Any) -> str:
        return self._request_json(JobAccepted, method, path, **request_options).job

    def _request_json(self, body_type: type[Body], method: str, path: str, **request_options: Any) -> Body:
        response = self._send_request(method, path, **request_options)
        try:
            return msgspec.json.decode(response.content, type=body_type)
        except msgspec.DecodeError as error:
            raise ApiError(
                f"{method} {path} returned an invalid response: {error}. Is this a rotorwatch service?",
                response.status_code,
            ) from error

    def _send_request(self, method: str, path: str, **request_options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **request_options)
        except httpx.TransportError as error:
            url = self._http.base_url.copy_with(userinfo=b"")
            raise ApiError(
                f"Cannot connect to {url} ({error}). Start a service with `rotorwatch serve`, or pass --url.",
                None,
            ) from error
        if response.is_success:
            return response
        try:
            detail = msgspec.json.decode(response.content, type=ErrorResponse).detail
        except (msgspec.DecodeError, UnicodeDecodeError):
            detail = f"{method} {path} returned status {response.status_code}. Is this a rotorwatch service?"
        raise ApiError(detail, response.status_code)


def _build_url_path(*segments: str) -> str:
    return "".join("/" + quote(segment, safe="") for segment in segments)
