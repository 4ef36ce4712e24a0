"""The thread count of the numerical libraries."""

import os


def set_single_thread_default() -> None:
    """Default to one thread in this process and its children, unless already set. Call before importing NumPy.

    The models are small, so more threads gain little, and on a loaded machine they waste time spin-waiting.
    """
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
