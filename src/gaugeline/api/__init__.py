"""The verbs, once, for the command line and for Python."""
