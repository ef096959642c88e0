"""The commands of `jobs`."""
