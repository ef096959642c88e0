"""The service functions of `playground`."""
