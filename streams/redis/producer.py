"""The gateway side of the streams: sending captures and reading results."""

from collections.abc import Sequence
from typing import Any

import msgspec
import redis

from rotorwatch.streams.contract.capture import Capture, encode_capture
from rotorwatch.streams.contract.diagnoses import DiagnosisResponse
from rotorwatch.streams.contract.errors import ErrorResponse
from rotorwatch.streams.redis import keys

CaptureResponse = DiagnosisResponse | ErrorResponse

_RESPONSE_DECODER = msgspec.json.Decoder(DiagnosisResponse)


class Producer:
    def __init__(self, client: redis.Redis) -> None:
        self._client: Any = client

    def send_captures(self, captures: Sequence[Capture]) -> list[str]:
        """Append `captures` and return their entry ids. A full backlog drops its oldest entries, counted as lost."""
        pipeline = self._client.pipeline(transaction=False)
        for capture in captures:
            pipeline.xadd(
                keys.CAPTURE_STREAM, {keys.CAPTURE_FIELD: encode_capture(capture)}, maxlen=keys.MAX_BACKLOG
            )
        return [entry_id.decode() for entry_id in pipeline.execute()]

    def get_backlog_length(self) -> int:
        """Return the number of unprocessed captures. The service deletes each entry when it commits its result."""
        return int(self._client.xlen(keys.CAPTURE_STREAM))


class ResultReader:
    """Reads the results published after the reader was created."""

    def __init__(self, client: redis.Redis) -> None:
        self._client: Any = client
        latest_entries = self._client.xrevrange(keys.RESULT_STREAM, count=1)
        self._last_entry_id = latest_entries[0][0] if latest_entries else b"0"

    def read_results(self, timeout_seconds: float = 0.0) -> dict[str, CaptureResponse]:
        """Return the new results by capture entry id."""
        block_ms = round(timeout_seconds * 1000) or None
        results = {}
        for _, entries in self._client.xread(
            {keys.RESULT_STREAM: self._last_entry_id}, count=4096, block=block_ms
        ):
            for self._last_entry_id, fields in entries:
                capture_id = fields[keys.ID_FIELD.encode()].decode()
                results[capture_id] = _decode_response(fields[keys.RESULT_FIELD.encode()])
        return results


def _decode_response(raw: bytes) -> CaptureResponse:
    try:
        return _RESPONSE_DECODER.decode(raw)
    except msgspec.ValidationError:
        return msgspec.json.decode(raw, type=ErrorResponse)
