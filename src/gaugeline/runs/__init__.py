"""Preflight and execution."""
