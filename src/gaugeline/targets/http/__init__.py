"""The shared parts of providers that call over HTTP. Only `transport` imports aiohttp."""
