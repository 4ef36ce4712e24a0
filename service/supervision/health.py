"""Liveness and readiness of one replica."""

from collections.abc import Callable

from redis.exceptions import RedisError, ResponseError

from rotorwatch.service.store.connection import RedisClient, check_writable


class ReplicaHealth:
    """`is_draining` becomes true when the replica receives a stop signal."""

    def __init__(self, client: RedisClient, are_models_loaded: Callable[[], bool]) -> None:
        self._client, self._are_models_loaded = client, are_models_loaded
        self._liveness_checks: dict[str, Callable[[], bool]] = {}
        self.is_draining = False

    def set_liveness_check(self, component: str, is_alive: Callable[[], bool]) -> None:
        self._liveness_checks[component] = is_alive

    def get_liveness(self) -> dict[str, bool]:
        """Return the state of the components that a restart of this replica would repair."""
        return {component: is_alive() for component, is_alive in self._liveness_checks.items()}

    async def check_readiness(self) -> dict[str, bool]:
        is_reachable = is_writable = False
        try:
            await check_writable(self._client)
            is_reachable = is_writable = True
        except ResponseError:
            is_reachable = True
        except RedisError:
            pass
        return self.get_liveness() | {
            "models": self._are_models_loaded(),
            "redis": is_reachable,
            "redis_writes": is_writable,
        }
