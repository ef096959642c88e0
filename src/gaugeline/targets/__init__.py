"""Calls to the systems under test: providers, retries, rate limits, prices and budgets."""
