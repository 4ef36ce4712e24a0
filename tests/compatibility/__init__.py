"""Compatibility with released versions. Nothing here imports rotorwatch: it runs only as a subprocess."""
