"""The HTTP API. Each module has a `router`, which is found by listing this package and served under /api/v1."""
