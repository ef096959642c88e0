"""The SQL of `auth`."""
