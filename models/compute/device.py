"""Device selection: CUDA or the CPU."""

import logging
import math
import re
from functools import cache
from importlib.metadata import version

from rotorwatch.models.errors import InputError

log = logging.getLogger(__name__)

# The cost of creating the CUDA context and loading its libraries, and of starting further work on it.
_STARTUP_SECONDS, _SETUP_SECONDS = 3.0, 0.2
_initialized_devices: set[str] = set()


def validate_device(name: str) -> str:
    """Return `name` if it is `auto` or a working device. Otherwise raise `InputError`."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if name.startswith("cuda") and (error := _probe_device(name)):
        raise InputError(f"The device {name} is unavailable: {error}. Use --device cpu.")
    return name


def resolve_device(name: str, saved_seconds: float = math.inf) -> str:
    """Resolve `auto` to `cuda` if a GPU works and the time it is expected to save exceeds its start-up time."""
    if validate_device(name) != "auto":
        return name
    overhead_seconds = _SETUP_SECONDS if "cuda" in _initialized_devices else _STARTUP_SECONDS
    return "cuda" if saved_seconds > overhead_seconds and not _probe_device("cuda") else "cpu"


@cache
def _probe_device(name: str) -> str | None:
    """Run an operation on the device, and return the reason if that fails."""
    # Importing torch takes seconds and 200 MB, and CPU inference does not need it.
    if version("torch").endswith("+cpu"):
        return "torch is a CPU-only build"
    import torch

    if int(name.partition(":")[2] or 0) >= (device_count := torch.cuda.device_count()):
        return f"torch detects {device_count} CUDA devices"
    try:
        # `device_count` also counts a GPU whose driver is too old, or whose architecture the build lacks.
        torch.ones(2, device=name).sum().item()
    except (AssertionError, RuntimeError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        log.warning("The device %s cannot be used: %s", name, reason)
        return reason
    _initialized_devices.add(name)
    return None
