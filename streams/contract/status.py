"""The health and status of a replica."""

from collections.abc import Mapping

import msgspec


class HealthResponse(msgspec.Struct, omit_defaults=True):
    components: Mapping[str, bool]
    detail: str | None = None


class StatusResponse(msgspec.Struct):
    """`redis_url` is the Redis server that accepts streamed captures, with the user name and password removed."""

    version: str
    device: str
    redis_url: str
    stream_backlog: int
    stream_lost: int
