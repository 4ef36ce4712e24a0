from tests.support.async_runner import redis_server  # noqa: F401
