"""The service functions of `generation`."""
