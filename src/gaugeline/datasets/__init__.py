"""Datasets: reading files of cases, storing them as versions, drafts, and quality checks."""
