"""One module for each provider, named after it."""
