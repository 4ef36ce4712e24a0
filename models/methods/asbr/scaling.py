"""Incremental feature scaling. The paper fits min-max scaling to all stages at once, including future ones.

With min-max scaling, one stage with 100 times the amplitude would compress all others into a narrow range.
Instead:

1. Each feature is transformed by asinh(x / unit). The first update fixes the unit: very small for a feature
of constant sign, which gives a logarithm, and otherwise the standard deviation.

2. It is centered on the median class mean and divided by the within-class standard deviation. An outlying
class affects neither. The divisor is larger for a feature that does not separate the classes, so that a few
exemplars are not separated by noise.

3. Large z-scores are compressed, so that an outlying class does not dominate the gradients.
"""

import numpy as np

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array, Float32Array, StateDict
from rotorwatch.models.methods.base import Examples

_LEVEL_UNIT = 1e-6
_MIN_STANDARD_DEVIATION = 0.02
_MIN_RELEVANCE = 0.01
_COMPRESSION_KNEE = 4.0


def scale_features(state: StateDict, features: Array) -> Array:
    z_scores = (_apply_asinh_transform(state, features) - state["scaling.centre"]) / state["scaling.spread"]
    return arrays.to_float32(
        _COMPRESSION_KNEE * arrays.get_namespace(features).asinh(z_scores / _COMPRESSION_KNEE)
    )


def fit_feature_units(features: Float32Array) -> StateDict:
    features_float64 = features.astype(np.float64)
    has_constant_sign = (features_float64 > 0).all(axis=0) | (features_float64 < 0).all(axis=0)
    unit = np.where(
        has_constant_sign, _LEVEL_UNIT * np.abs(features_float64).mean(axis=0), features_float64.std(axis=0)
    )
    return {"scaling.unit": np.where(unit > 0, unit, _LEVEL_UNIT)}


def fit_standardization(state: StateDict, examples: Examples) -> StateDict:
    """Return `state` with the center and spread of `examples`, weighting classes equally."""
    values = _apply_asinh_transform(state, examples.inputs)
    values_by_class = [values[examples.labels == label] for label in np.unique(examples.labels)]
    class_means = np.array([class_values.mean(axis=0) for class_values in values_by_class])
    within_class_variance = (
        np.mean([class_values.var(axis=0) for class_values in values_by_class], axis=0)
        + _MIN_STANDARD_DEVIATION**2
    )
    relevance = np.maximum(
        class_means.var(axis=0) / (class_means.var(axis=0) + within_class_variance), _MIN_RELEVANCE
    )
    return {
        **state,
        "scaling.centre": np.median(class_means, axis=0),
        "scaling.spread": np.sqrt(within_class_variance / relevance),
    }


def _apply_asinh_transform(state: StateDict, features: Array) -> Array:
    """Apply step 1. Log features have no `scaling.unit`, and pass through unchanged."""
    features = arrays.to_float64(features)
    if "scaling.unit" not in state:
        return features
    return arrays.get_namespace(features).asinh(features / state["scaling.unit"])
