"""Exceptions that carry an HTTP status code. `rotorwatch.models.errors.InputError` maps to 422.

ServiceError
    UnauthorizedError   401
    ForbiddenError      403
    NotFoundError       404
    RequestTimeoutError 408
    ConflictError       409
    TooLargeError       413
    BusyError           429
    UnavailableError    503
"""

import logging

from redis.exceptions import OutOfMemoryError, RedisError

from rotorwatch.models.errors import InputError
from rotorwatch.streams.contract.errors import MessageError

log = logging.getLogger(__name__)


class ServiceError(Exception):
    status = 500


class UnauthorizedError(ServiceError):
    status = 401


class ForbiddenError(ServiceError):
    status = 403


class NotFoundError(ServiceError):
    status = 404


class RequestTimeoutError(ServiceError):
    status = 408


class ConflictError(ServiceError):
    status = 409


class TooLargeError(ServiceError):
    status = 413


class BusyError(ServiceError):
    status = 429


class UnavailableError(ServiceError):
    status = 503


def map_error_to_response(error: BaseException) -> tuple[int, str]:
    """Return the HTTP status code and the `detail` message for `error`. Log unexpected errors."""
    if isinstance(error, ServiceError):
        return error.status, str(error)
    if isinstance(error, InputError | MessageError):
        return 422, str(error)
    if isinstance(error, OutOfMemoryError):
        return 503, "Redis is full. Increase its maxmemory or delete models or sensors, then retry."
    if isinstance(error, RedisError):
        return 503, "Redis is not available. Retry when /readyz returns 200."
    log.error("Unexpected error", exc_info=error)
    return 500, f"Internal error ({type(error).__name__}). See the service log for details."
