"""Constraints on an answer that a rule can verify, from each of the forms in which users write them."""
