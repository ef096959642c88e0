"""The commands of `integrations`."""
