"""The service functions of `traces`."""
