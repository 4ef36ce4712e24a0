"""Limits on request body size, per request and across concurrent requests."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from rotorwatch.service.errors import BusyError, RequestTimeoutError, TooLargeError

SMALL_BODY_BYTES = 1 << 16
_READ_TIMEOUT_SECONDS = 60.0


class BodyByteLimiter:
    """The byte budget shared by large request bodies. Small bodies are bounded by the request count instead."""

    def __init__(self, capacity_bytes: int) -> None:
        self.available_bytes = capacity_bytes


class LimitedBodyReader:
    """Reads a body, and rejects it as soon as it exceeds a limit. Call `release_reservation` after responding."""

    __slots__ = ("_limiter", "_max_bytes", "_receive", "_received_bytes", "_reserved_bytes")

    def __init__(self, receive: Receive, max_bytes: int, limiter: BodyByteLimiter) -> None:
        self._receive, self._max_bytes, self._limiter = receive, max_bytes, limiter
        self._received_bytes = self._reserved_bytes = 0

    def check_size(self, size_bytes: int) -> None:
        if size_bytes > self._max_bytes:
            raise TooLargeError(
                f"The request body exceeds the limit of {self._max_bytes:,} bytes. "
                "Split it, or send the samples in binary."
            )
        additional_bytes = size_bytes - self._reserved_bytes
        if size_bytes > SMALL_BODY_BYTES and additional_bytes > self._limiter.available_bytes:
            raise BusyError("Too many large requests are in progress. Retry shortly.")

    async def receive_message(self) -> Message:
        if self._received_bytes:
            try:
                message = await asyncio.wait_for(self._receive(), _READ_TIMEOUT_SECONDS)
            except TimeoutError:
                raise RequestTimeoutError(
                    f"Timed out after {_READ_TIMEOUT_SECONDS:.0f} s waiting for the rest of the request body."
                ) from None
        else:
            message = await self._receive()
        self._received_bytes += len(message.get("body", b""))
        if self._received_bytes > SMALL_BODY_BYTES:
            self.check_size(self._received_bytes)
            self._limiter.available_bytes -= self._received_bytes - self._reserved_bytes
            self._reserved_bytes = self._received_bytes
        return message

    def release_reservation(self) -> None:
        self._limiter.available_bytes += self._reserved_bytes
        self._reserved_bytes = 0


async def read_body(receive: Receive) -> bytes:
    chunks = []
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(chunks)
    raise ClientDisconnect
