"""One capture on its way through the processor: its inference result, its response and its sensor update."""

import time
from dataclasses import replace

from rotorwatch.models.inference.pipeline import InferenceRequest, InferenceResult
from rotorwatch.service.alarms.baseline import convert_baseline
from rotorwatch.service.alarms.observation import build_observation
from rotorwatch.service.alarms.sensor_transitions import apply_observation
from rotorwatch.service.diagnosis.received_capture import ReceivedCapture
from rotorwatch.service.diagnosis.sinks import DiagnosisOutcome
from rotorwatch.service.errors import ConflictError
from rotorwatch.service.store.capture_buffer import BufferEntry, RingName
from rotorwatch.service.store.sensor_states import SensorStateBatch
from rotorwatch.streams.conversion import build_capture
from rotorwatch.streams.responses.diagnoses import build_response


class CaptureTask:
    """`outcome` is the response or the error to return for the capture."""

    __slots__ = ("_received", "_result", "outcome", "sensor_id")

    def __init__(self, received: ReceivedCapture, result: InferenceResult | Exception) -> None:
        self._received, self.sensor_id = received, received.capture.metadata.sensor
        self.set_result(result)

    def set_result(self, result: InferenceResult | Exception) -> None:
        self._result = None if isinstance(result, Exception) else result
        self.outcome: DiagnosisOutcome = result if isinstance(result, Exception) else build_response(result)

    def rebind_baseline(self, state_batch: SensorStateBatch) -> InferenceRequest | None:
        """Adopt the sensor's baseline in `state_batch`. Return a request to run if that may change the result."""
        result, metadata = self._result, self._received.capture.metadata
        if result is None or self.sensor_id is None or metadata.baseline is not None:
            return None
        signal, state = result.request.signal, state_batch.find_state(self.sensor_id)
        baseline = convert_baseline(state.alarm_state, signal.channel_count, signal.unit) if state else None
        if baseline == signal.baseline:
            return None
        request = replace(result.request, signal=signal.replace_baseline(baseline))
        if not result.is_valid_for_baseline(baseline):
            return request
        result.request = request
        return None

    def update_sensor(self, state_batch: SensorStateBatch) -> None:
        """Apply the result to the sensor's state in `state_batch`, and set the response's alarm level."""
        if self._result is None or self.sensor_id is None or isinstance(self.outcome, Exception):
            return
        try:
            state = state_batch.get_or_create_state(self.sensor_id)
        except ConflictError:  # max_sensors was reached after the request was built
            return
        observation = build_observation(self._received.timestamp, self._result)
        change = apply_observation(state, observation, time.time())
        state_batch.add_change(self.sensor_id, change)
        self.outcome.alarm = change.state.alarm_state.level

    def clear_alarm_level(self) -> None:
        if not isinstance(self.outcome, Exception):
            self.outcome.alarm = None

    def build_buffer_entry(self) -> BufferEntry | None:
        if self._result is None or self.sensor_id is None:
            return None
        is_novel = any(diagnosis and diagnosis.is_novel for diagnosis in self._result.diagnoses.values())
        ring: RingName = "unfamiliar" if is_novel else "recent"
        capture = build_capture(self._result.request.signal)
        return BufferEntry(self.sensor_id, self._received.timestamp, ring, capture)
