"""A batch of stream entries, which publishes its results to the result stream."""

from collections.abc import Awaitable, Callable, Sequence

import msgspec

from rotorwatch.service.diagnosis.received_capture import ReceivedCapture, get_sensor_ids, validate_capture
from rotorwatch.service.diagnosis.sinks import DiagnosisOutcome
from rotorwatch.service.errors import map_error_to_response
from rotorwatch.streams.contract.capture import decode_capture
from rotorwatch.streams.contract.errors import ErrorResponse, MessageError
from rotorwatch.streams.redis.commit_order import CommitOrder
from rotorwatch.streams.redis.consumer import Consumer, StreamEntry
from rotorwatch.streams.redis.transaction import Transaction

_MAX_DELIVERIES = 5

_encode_json = msgspec.json.Encoder().encode


class StreamBatch:
    """A durable `ResultSink`."""

    is_durable = True

    def __init__(
        self,
        consumer: Consumer,
        commit_order: CommitOrder,
        entries: Sequence[StreamEntry],
        wait_for_earlier_entries: Callable[["StreamBatch"], Awaitable[None]],
    ) -> None:
        self._consumer, self._commit_order = consumer, commit_order
        self._wait_for_earlier_entries = wait_for_earlier_entries
        self.entries, self._decoded_entries = entries, [_decode_entry(entry) for entry in entries]
        self.captures = [
            received for received in self._decoded_entries if isinstance(received, ReceivedCapture)
        ]
        self.sensor_ids = get_sensor_ids(self.captures)
        self.rejected_count = 0

    def stage_results(self, transaction: Transaction, outcomes: Sequence[DiagnosisOutcome]) -> None:
        outcome_iterator, results, self.rejected_count = iter(outcomes), [], 0
        for entry, received in zip(self.entries, self._decoded_entries, strict=True):
            outcome = received if isinstance(received, Exception) else next(outcome_iterator)
            if isinstance(outcome, Exception):
                _, detail = map_error_to_response(outcome)
                self._consumer.add_dead_letter(transaction, entry, detail)
                results.append(_encode_json(ErrorResponse(detail)))
                self.rejected_count += 1
            else:
                results.append(_encode_json(outcome))
        self._consumer.publish_results(transaction, self.entries, results)
        self._commit_order.delete_declaration(transaction, self.entries)

    async def wait_for_earlier_captures(self) -> None:
        if self.sensor_ids:
            await self._wait_for_earlier_entries(self)

    async def check_ownership(self) -> bool:
        return await self._consumer.owns_entries(self.entries)


def _decode_entry(entry: StreamEntry) -> ReceivedCapture | Exception:
    if entry.delivery_count > _MAX_DELIVERIES:
        return MessageError(f"The capture was delivered {_MAX_DELIVERIES} times without producing a result.")
    try:
        return validate_capture(decode_capture(entry.message), entry.enqueue_time)
    except Exception as error:
        return error
