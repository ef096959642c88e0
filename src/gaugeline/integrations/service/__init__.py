"""The service functions of `integrations`."""
