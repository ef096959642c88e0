"""The commands that run suites, compare runs and manage stored runs."""
