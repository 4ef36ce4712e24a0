"""Feature extraction: one feature vector per window."""
