"""What makes a dataset trustworthy: no repeats, no leaks into training, and the right mix of cases."""
