"""The service functions of `auth`."""
