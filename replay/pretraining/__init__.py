"""Training of the built-in model `fault`, on simulated signals only."""
