"""Replay recordings or simulated machines into a running service, on a schedule."""
