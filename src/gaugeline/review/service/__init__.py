"""The service functions of `review`."""
