"""Connect to the service's Redis."""

from collections.abc import Iterator
from contextlib import contextmanager

import redis

from rotorwatch.models.errors import InputError
from rotorwatch.streams.contract.client import Client


@contextmanager
def connect_to_redis(client: Client, redis_url: str | None) -> Iterator[redis.Redis]:
    """Connect to `redis_url`, or by default the service's Redis. Convert Redis errors to `InputError`."""
    url = redis_url or client.get_status().redis_url
    try:
        connection = redis.Redis.from_url(url, protocol=2, socket_connect_timeout=5, socket_timeout=60)
    except ValueError as error:
        raise InputError(f"Invalid Redis URL: {error}") from error
    try:
        with connection:
            connection.ping()
            yield connection
    except redis.RedisError as error:
        raise InputError(
            f"Redis failed: {str(error).rstrip('.')}. Check that the service is running. If it is on another "
            "machine, or its Redis requires a password, specify --redis-url."
        ) from error
