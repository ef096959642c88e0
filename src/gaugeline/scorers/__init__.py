"""Rules, metrics and judges: each turns one answer into a score."""
