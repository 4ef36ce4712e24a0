"""Detection of windows that are unlike the training data."""
