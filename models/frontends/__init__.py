"""Conversion of a signal to model inputs."""
