"""The dashboard pages for runs, comparisons, verdicts and trends."""
