"""The built-in model, which `rotorwatch build-fault` trains."""

from pathlib import Path

BUILTIN_NAME = "fault"
BUILTIN_PATH = Path(__file__).with_name("fault.safetensors")


def read_builtin_model() -> bytes:
    return BUILTIN_PATH.read_bytes()
