"""Variants of cases: the same question, as a careless or casual user would type it."""
