"""Pages and HTTP: parse, call a verb, show."""
