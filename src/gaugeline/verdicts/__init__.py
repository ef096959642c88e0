"""Compute figures, comparisons and verdicts from stored scores. No other package sets or changes a verdict."""
