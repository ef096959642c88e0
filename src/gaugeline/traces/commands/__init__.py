"""The commands of `traces`."""
