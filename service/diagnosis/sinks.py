"""The destinations of a batch's outcomes."""

from collections.abc import Sequence
from typing import Protocol

from rotorwatch.streams.contract.diagnoses import DiagnosisResponse
from rotorwatch.streams.redis.transaction import Transaction

DiagnosisOutcome = DiagnosisResponse | Exception


class ResultSink(Protocol):
    """A durable sink stores the outcomes in the transaction that updates the sensors, so it needs Redis.

    Any other sink gets its outcomes even while Redis is unavailable. Nothing is then recorded, and `alarm` is null.
    """

    is_durable: bool

    def stage_results(self, transaction: Transaction, outcomes: Sequence[DiagnosisOutcome]) -> None: ...

    async def wait_for_earlier_captures(self) -> None:
        """Wait until the earlier captures of this batch's sensors are committed, on every replica."""

    async def check_ownership(self) -> bool:
        """Return False if another replica has claimed this batch."""


class ResponseSink:
    """The sink of a caller that waits for the outcomes, such as an HTTP request. It imposes no ordering."""

    is_durable = False

    def stage_results(self, transaction: Transaction, outcomes: Sequence[DiagnosisOutcome]) -> None:
        pass

    async def wait_for_earlier_captures(self) -> None:
        pass

    async def check_ownership(self) -> bool:
        return True


class OwnershipLostError(Exception):
    """Another replica has claimed the batch. Nothing was committed."""
