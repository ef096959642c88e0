"""Turns a file into cases. Start at `reader.py`, which calls the other modules in turn."""
