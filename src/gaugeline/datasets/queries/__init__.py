"""The SQL of `datasets`."""
