"""Builders of response bodies."""
