"""A job's recordings in Redis, transferred in chunks so that a large update never blocks the server."""

import io
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import msgspec
from redis.exceptions import RedisError

from rotorwatch.service.errors import UnavailableError
from rotorwatch.service.store import keys
from rotorwatch.service.store.connection import RedisClient
from rotorwatch.streams.redis.transaction import Transaction

_CHUNK_BYTES = 4 << 20
_UPLOAD_TTL_SECONDS = 60


@dataclass(frozen=True)
class JobInputUpload:
    """A Redis list: the part lengths as JSON, followed by chunks of the concatenated parts."""

    client: RedisClient
    key: str
    chunk_count: int

    async def stage_attach_to_job(self, transaction: Transaction, job_id: str) -> None:
        if await self.client.llen(self.key) != self.chunk_count:
            raise UnavailableError("Redis lost part of the update during the upload. Submit it again.")
        transaction.add_precondition(self.chunk_count, "LLEN", self.key)
        transaction.add_command("RENAME", self.key, keys.get_job_input_key(job_id))
        transaction.add_command("PERSIST", keys.get_job_input_key(job_id))


@asynccontextmanager
async def upload_job_input(client: RedisClient, parts: Sequence[bytes]) -> AsyncIterator[JobInputUpload]:
    """Upload `parts`. Unless attached to a job, the upload is deleted on exit, or expires after a crash."""
    key, chunk_count = keys.get_job_upload_key(secrets.token_hex(12)), 0
    try:
        for chunk in _iterate_chunks(parts):
            transaction = Transaction()
            transaction.add_command("RPUSH", key, chunk)
            transaction.add_command("EXPIRE", key, _UPLOAD_TTL_SECONDS)
            await transaction.commit(client)
            chunk_count += 1
        yield JobInputUpload(client, key, chunk_count)
    finally:
        with suppress(RedisError):
            await client.unlink(key)


async def read_job_input(client: RedisClient, job_id: str) -> list[bytes]:
    """Return the job's input parts. They are empty or truncated if the job finishes during the read."""
    key, buffer, index = keys.get_job_input_key(job_id), io.BytesIO(), 0
    part_lengths = msgspec.json.decode(await client.lindex(key, 0) or b"[]", type=list[int])
    while chunk := await client.lindex(key, index := index + 1):
        buffer.write(chunk)
    buffer.seek(0)
    return [buffer.read(length) for length in part_lengths]


def _iterate_chunks(parts: Sequence[bytes]) -> Iterator[bytes]:
    yield msgspec.json.encode([len(part) for part in parts])
    chunk = bytearray()
    for part in parts:
        for start in range(0, len(part), _CHUNK_BYTES):
            chunk += memoryview(part)[start : start + _CHUNK_BYTES]
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
    if chunk:
        yield bytes(chunk)
