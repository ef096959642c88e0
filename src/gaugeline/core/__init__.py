"""The types that every feature shares, such as cases, suites and runs, and errors and messages."""
