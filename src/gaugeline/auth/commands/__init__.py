"""The commands of `auth`."""
