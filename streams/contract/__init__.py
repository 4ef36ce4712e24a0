"""The wire contract and the HTTP client."""
