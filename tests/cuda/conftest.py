"""These tests need only torch, numpy, scipy, numba, safetensors and pytest: `python -m pytest tests/cuda`."""

import pytest
import torch


@pytest.fixture(scope="session")
def cuda_device():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return "cuda"
