"""Notices to chat groups and webhooks."""
