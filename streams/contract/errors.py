"""The body of an error response, and the error of the capture codec."""

import msgspec


class ErrorResponse(msgspec.Struct):
    """Why a request was rejected, and how to correct it."""

    detail: str


class MessageError(ValueError):
    """The bytes are not a valid capture message."""
