"""The SQL for runs, their results, baselines, labels and recorded verdicts."""
