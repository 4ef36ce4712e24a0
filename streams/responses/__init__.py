"""Conversion from the types of `models` to the wire contract, shared by the service and the CLI."""
