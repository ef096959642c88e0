"""Scorers turn an answer into a score, by a rule or with a judge model.

Start with `base`; the scorers are in `builtin`.
"""
