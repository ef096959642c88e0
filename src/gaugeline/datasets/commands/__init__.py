"""The commands of `datasets`."""
