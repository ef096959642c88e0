"""Connections to other systems: importing cases, exporting results and sending notifications."""
