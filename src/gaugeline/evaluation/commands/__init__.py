"""The commands of `evaluation`."""
