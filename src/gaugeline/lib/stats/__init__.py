"""Statistical methods, as pure functions of arrays."""
