"""The path from a signal to its diagnosis."""
