"""Capture sources other than HTTP."""
