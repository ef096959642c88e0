"""The service functions of `evaluation`."""
