"""Run coroutine tests, each with a client of an empty Redis."""

import asyncio
import functools
import inspect

import pytest

from rotorwatch.service.store.connection import create_redis_client
from tests.support.service import RedisServer


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


def run_async_test(test):
    """Wrap a coroutine test whose first parameter is `client`. Its conftest.py must import `redis_server`."""
    fixture_names = list(inspect.signature(test).parameters)[1:]

    async def run_with_client(fixtures):
        async with asyncio.timeout(120), create_redis_client(fixtures["redis_server"].url) as client:
            await client.flushall()
            await test(client, **{name: fixtures[name] for name in fixture_names})

    @functools.wraps(test)
    def run_in_event_loop(**fixtures):
        asyncio.run(run_with_client(fixtures))

    parameter_names = dict.fromkeys([*fixture_names, "redis_server"])
    run_in_event_loop.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in parameter_names]
    )
    return run_in_event_loop
