"""Tokens and normalising, for Chinese and English."""
