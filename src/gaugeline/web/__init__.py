"""Pages and HTTP: parse, call a verb, show. Only `serve` imports this package."""
