"""The service functions of `datasets`."""
