"""Encoding of labeled windows as a learner's examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.frontends.base import encode_signals
from rotorwatch.models.methods.base import Examples, Learner
from rotorwatch.models.signals.signal import Recording


@dataclass(frozen=True, eq=False)
class EncodedExamples(Examples):
    """Examples with their novelty features (n, d)."""

    novelty_features: Float32Array


def encode_examples(
    learner: Learner, classes: Sequence[str], windows: Sequence[Recording]
) -> EncodedExamples:
    class_indices = {label: class_index for class_index, label in enumerate(classes)}
    labels = np.array([class_indices[window.label] for window in windows], dtype=np.int64)
    if not windows:
        empty_array = np.empty((0, 0), dtype=np.float32)
        return EncodedExamples(empty_array, labels, empty_array)
    inputs, novelty_features = encode_signals(learner.frontend, [window.signal for window in windows])
    return EncodedExamples(inputs, labels, novelty_features)
