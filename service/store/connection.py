"""Redis clients, with a circuit breaker for a server that is unresponsive or has a newer storage format."""

import asyncio
import logging
import secrets
from contextlib import suppress
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError

from rotorwatch.models.errors import InputError
from rotorwatch.service.store import keys
from rotorwatch.streams.redis.transaction import Transaction

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

# redis-py types each reply as a union of everything a command can return.
RedisClient = Any

# The timeout is counted in polls, so that a stall of this process is not mistaken for a Redis timeout.
_CHECK_TIMEOUT_POLL_COUNT, _POLL_INTERVAL_SECONDS = 30, 0.1


class _CircuitBreakerPool(BlockingConnectionPool):
    is_circuit_open = False

    async def ensure_connection(self, connection: AbstractConnection) -> None:
        if self.is_circuit_open:
            raise RedisConnectionError("Redis is not available.")
        await super().ensure_connection(connection)


def create_redis_client(url: str) -> RedisClient:
    try:
        # No automatic retries: a write whose reply was lost may have been applied already.
        pool = _CircuitBreakerPool.from_url(
            url, protocol=2, retry=Retry(NoBackoff(), 0), socket_connect_timeout=2, socket_timeout=30
        )
    except ValueError:
        raise InputError("Invalid Redis URL. Use redis://host:6379/0, rediss://... or unix://path.") from None
    return Redis.from_pool(pool)


class RedisCircuitBreaker:
    """Commands on `client`, including those in flight, fail immediately unless the last `check_health` passed.

    `unguarded_client` bypasses the breaker. Use it for a write large enough to make the health check time
    out.
    """

    def __init__(self, url: str) -> None:
        self.client, self.unguarded_client = create_redis_client(url), create_redis_client(url)
        self._pool: _CircuitBreakerPool = self.client.connection_pool
        self._pool.is_circuit_open = True

    async def check_health(self) -> None:
        probe_task = asyncio.create_task(self._probe_server())
        try:
            for _ in range(_CHECK_TIMEOUT_POLL_COUNT):
                if (await asyncio.wait([probe_task], timeout=_POLL_INTERVAL_SECONDS))[0]:
                    break
            else:
                raise RedisConnectionError("The Redis health check timed out.")
            probe_task.result()
        except Exception:
            self._pool.is_circuit_open = True
            with suppress(RedisError):
                await self._pool.disconnect()
            raise
        finally:
            probe_task.cancel()
        self._pool.is_circuit_open = False

    async def close(self) -> None:
        for client in (self.client, self.unguarded_client):
            with suppress(RedisError):
                await client.aclose()

    async def _probe_server(self) -> None:
        has_format_version = await check_format_version(self.unguarded_client)
        if self._pool.is_circuit_open:
            _validate_server_config(await self.unguarded_client.info())
        if not has_format_version:
            transaction = Transaction(allow_oom=True)
            transaction.add_command("SET", keys.FORMAT, FORMAT_VERSION, "NX")
            # A new epoch tells the replicas that Redis was flushed.
            transaction.add_command("SET", keys.EPOCH, secrets.token_hex(8), "NX")
            await transaction.commit(self.unguarded_client)


async def check_format_version(client: RedisClient) -> bool:
    """Return whether Redis is initialized. Raise `InputError` if it has a different storage format."""
    stored_version = await client.get(keys.FORMAT)
    if stored_version not in (None, str(FORMAT_VERSION).encode()):
        raise InputError(
            f"Redis has storage format {stored_version.decode()}, and this release reads {FORMAT_VERSION}. "
            "Upgrade rotorwatch."
        )
    return stored_version is not None


def _validate_server_config(info: dict[str, Any]) -> None:
    if int(str(info["redis_version"]).partition(".")[0]) < 7:
        raise InputError(f"Redis {info['redis_version']} is not supported. Use 7.0 or later.")
    if info.get("maxmemory") and (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        raise InputError(
            f"Redis would evict models when full (maxmemory-policy={policy}). "
            "Set maxmemory-policy to noeviction."
        )
    if info.get("aof_enabled") == 0:
        log.warning("Redis has no append-only file, so a Redis crash loses updates. Set appendonly yes.")


async def check_writable(client: RedisClient) -> None:
    """Raise the error that a write would raise now, without writing."""
    await Transaction().commit(client)


def update_revision(transaction: Transaction, revision_key: str) -> None:
    """Invalidate every replica's cache. The revision is random, because a counter would repeat after a restore."""
    transaction.add_command("SET", revision_key, secrets.token_hex(8))
