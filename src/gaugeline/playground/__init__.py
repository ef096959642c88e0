"""Prompt trials on a few of a run's cases, and saved prompts."""
