"""Calls to the systems under test, and their limits."""
