"""Numerical code: signals, features, learners and model files."""
