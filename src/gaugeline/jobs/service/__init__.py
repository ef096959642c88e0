"""The service functions of `jobs`."""
