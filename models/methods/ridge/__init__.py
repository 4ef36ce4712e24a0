"""The method `asbr-ridge`: closed-form heads on random Fourier features, equivalent to joint training."""
