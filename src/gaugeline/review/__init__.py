"""Human review: labelling queues, agreement between reviewers, and validation of judges against their labels."""
