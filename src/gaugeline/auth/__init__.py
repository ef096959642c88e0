"""Accounts, roles, tokens, workspaces and the audit log."""
