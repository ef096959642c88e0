"""From stored scores to figures, comparisons and verdicts."""
