"""The two closed-form heads, whose logits are summed. Both weight classes equally.

For well-separated classes, such as fault types, the discriminant has wide margins and dominates. Being
linear, it tolerates small changes in load or speed. For adjacent classes, such as wear stages, its margins
are narrow, and the kernel head, whose scores stay near 0 and 1, determines the boundary.
"""

import numpy as np

from rotorwatch.models.compute.array_types import Float64Array
from rotorwatch.models.methods.ridge.statistics import BalancedMoments

# All constants were tuned on validation data. The gains approximately calibrate the summed logits.
_KERNEL_GAIN = 6.0
_DISCRIMINANT_GAIN = 0.2
# The minimum within-class variance assumed for a log feature.
_MIN_VARIANCE = 0.02
# Extra regularization, inversely proportional to the window count.
_KERNEL_PRIOR = 0.006
_DISCRIMINANT_PRIOR = 0.2
# The kernel head gets its full gain if it removes at least this fraction of the error.
_FULL_GAIN_SKILL_SCORE = 0.5
_MIN_GAIN_FRACTION = 0.1
_EPSILON = 1e-6


def solve_kernel_ridge(moments: BalancedMoments, ridge: float) -> Float64Array:
    """Return the weights (m + 1, classes) of a ridge regression of one-hot labels on the Fourier features.

    The weights are scaled down if the regression overfits, as it does for indistinguishable classes.
    """
    feature_count, class_count = moments.class_means.shape
    # The features are unscaled cosines, whereas `ridge` is defined for features scaled by sqrt(2 / m).
    penalties = np.append(
        np.full(
            feature_count - 1,
            (ridge + _KERNEL_PRIOR / moments.effective_window_count) * (feature_count - 1) / 2,
        ),
        0,
    )
    inverse = np.linalg.inv(moments.second_moment + np.diag(penalties))
    targets = moments.class_means / class_count
    weights = inverse @ targets
    residual = 1 - (weights * targets).sum() - penalties @ (weights**2).sum(axis=1)
    degrees_of_freedom = feature_count - penalties @ inverse.diagonal()
    # Generalized cross-validation: the expected squared error on new windows, relative to that of guessing.
    gcv_error = residual / max(1 - degrees_of_freedom / moments.effective_window_count, _EPSILON) ** 2
    skill_score = 1 - gcv_error / max(1 - 1 / class_count, _EPSILON)
    return np.asarray(
        _KERNEL_GAIN * np.clip(skill_score / _FULL_GAIN_SKILL_SCORE, _MIN_GAIN_FRACTION, 1) * weights,
        dtype=np.float64,
    )


def solve_linear_discriminant(moments: BalancedMoments) -> Float64Array:
    """Return the weights (l + 1, classes) of a linear discriminant with a ridge-regularized covariance."""
    means = moments.class_means[:-1]
    feature_count, class_count = means.shape
    within_class_covariance = moments.second_moment[:-1, :-1] - means @ means.T / class_count
    penalty = _MIN_VARIANCE + _DISCRIMINANT_PRIOR * feature_count / moments.effective_window_count
    weights = np.linalg.solve(within_class_covariance + penalty * np.eye(feature_count), means)
    return np.asarray(_DISCRIMINANT_GAIN * np.vstack([weights, -0.5 * (means * weights).sum(axis=0)]))
