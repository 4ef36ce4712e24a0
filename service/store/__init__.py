"""The Redis stores of the service's state."""
