"""The entry point that runs one replica until SIGINT or SIGTERM."""

import gc
import logging
import resource
import signal
import socket
from contextlib import ExitStack
from types import FrameType

import uvicorn
import uvloop

from rotorwatch.models.errors import InputError
from rotorwatch.models.inference.routing import DeviceRouter
from rotorwatch.service.api.app import build_app
from rotorwatch.service.api.parsing.uploads import warm_up_text_reader
from rotorwatch.service.observability.logs import configure_logging
from rotorwatch.service.runtime import Runtime
from rotorwatch.service.settings import Settings
from rotorwatch.service.supervision.private_redis import run_private_redis

log = logging.getLogger(__name__)

_DRAIN_TIMEOUT_SECONDS = 20
_TARGET_OPEN_FILE_LIMIT = 10_240  # the default maximum on macOS


class _Server(uvicorn.Server):
    def __init__(self, runtime: Runtime) -> None:
        config = uvicorn.Config(
            build_app(runtime),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_DRAIN_TIMEOUT_SECONDS,
        )
        super().__init__(config)
        self._health = runtime.health

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._health.is_draining = True
        super().handle_exit(sig, frame)


def run_server(settings: Settings) -> None:
    settings.validate_network_exposure()
    configure_logging()
    _raise_open_file_limit()
    router = DeviceRouter(settings.device)
    with ExitStack() as stack:
        if settings.redis_url is None:
            redis_server = stack.enter_context(run_private_redis(settings.data_dir, settings.redis_max_bytes))
            url, process = redis_server.url, redis_server.process
        else:
            url, process = settings.redis_url.get_secret_value(), None
        listener = stack.enter_context(_bind_socket(settings.host, settings.port))
        warm_up_text_reader()
        uvloop.run(_serve_until_stopped(Runtime(settings, url, router, process), listener))


async def _serve_until_stopped(runtime: Runtime, listener: socket.socket) -> None:
    server = _Server(runtime)
    # uvicorn re-raises the signal after draining. Installing its handler here makes that a no-op.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, server.handle_exit)
    _freeze_heap()
    async with runtime.run_background_tasks():
        gc.collect()
        _freeze_heap()
        host, port = listener.getsockname()[:2]
        url_host = f"[{host}]" if ":" in host else host
        log.info("Serving on http://%s:%d, with models on the %s", url_host, port, runtime.device)
        await server.serve([listener])


def _freeze_heap() -> None:
    """Exclude existing objects from garbage collection, so no request waits for a scan of all imported modules."""
    gc.freeze()
    gc.enable()


def _raise_open_file_limit() -> None:
    """Raise RLIMIT_NOFILE. Sensor connections can exhaust the usual 1,024 descriptors and leave none for Redis."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    target_limit = _TARGET_OPEN_FILE_LIMIT
    if hard_limit != resource.RLIM_INFINITY:
        target_limit = min(target_limit, hard_limit)
    if 0 <= soft_limit < target_limit:
        resource.setrlimit(resource.RLIMIT_NOFILE, (target_limit, hard_limit))


def _bind_socket(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Use a different --host or --port."
        ) from None
    return listener
