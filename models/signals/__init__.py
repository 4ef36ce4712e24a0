"""Signals, their units and resampling."""
