"""The service functions of `runs`."""
