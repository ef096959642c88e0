"""The HTTP API of `traces`."""
