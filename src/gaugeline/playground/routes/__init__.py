"""The HTTP API of `playground`."""
