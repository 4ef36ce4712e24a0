"""The sizes in the paper's Table 4, shared by the torch network and the CPU forward pass."""

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array

FILTERS_1, KERNEL_1, STRIDE_1 = 16, 64, 16
FILTERS_2, KERNEL_2 = 32, 2
PADDING = 1
EMBEDDING_SIZE = 8
FEATURE_COUNT = FILTERS_2 * EMBEDDING_SIZE
HIDDEN_SIZE = 100
DROPOUT = 0.1
NORM_EPSILON = 1e-5

MAX_INPUT_MAGNITUDE = 1e4
"""Inputs are clamped to this, thousands of times the spline's range, so that no later product overflows."""

MIN_LENGTH = KERNEL_1 + STRIDE_1 - 2 * PADDING
"""The shortest input that gives the first block two positions to pool.

The block reads the first 47 + 32 k samples, for the largest k that fits, so a length of 256 or 1024 leaves
the last 17 unread. If every column matters, make the input 15 longer, such as 271.
"""


def build_pooling_matrix(length: int) -> Float32Array:
    """Return the second block's average pooling as a matrix (positions, EMBEDDING_SIZE).

    At a `length` of 1024 it averages pairs, as in the paper. Other lengths are pooled adaptively to the same
    EMBEDDING_SIZE outputs, so the feed-forward layer does not grow quadratically with the window length.
    """
    pooled_length = ((length + 2 * PADDING - KERNEL_1) // STRIDE_1 + 1) // 2
    position_count = (pooled_length + 2 * PADDING) // KERNEL_2
    boundaries = np.arange(EMBEDDING_SIZE + 1) * position_count / EMBEDDING_SIZE
    index = np.arange(position_count)[:, None]
    mask = (index >= np.floor(boundaries[:-1])) & (index < np.ceil(boundaries[1:]))
    return np.asarray(mask / mask.sum(axis=0), dtype=np.float32)
