"""Calls over HTTP, whatever their wire format. Only `transport` imports aiohttp."""
